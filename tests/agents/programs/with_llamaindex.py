"""Embeds the notes in the order that ORDER gives, in batches of two."""

import os
from pathlib import Path

from llama_index.core import Document, VectorStoreIndex
from llama_index.embeddings.openai import OpenAIEmbedding
from llama_index.llms.openai import OpenAI

notes = sorted(Path("input").iterdir(), reverse=os.environ.get("ORDER") == "reversed")
documents = [Document(text=note.read_text()) for note in notes]
index = VectorStoreIndex.from_documents(documents, embed_model=OpenAIEmbedding(embed_batch_size=2))
answer = index.as_query_engine(llm=OpenAI(model="gpt-4o"), similarity_top_k=3).query(
    "When does the ferry leave?"
)
Path("answer.txt").write_text(str(answer))
