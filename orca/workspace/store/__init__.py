"""Git's storage formats: objects, packs, deltas, trees and the index."""
