"""A browser tab that notes every request and every error."""

from playwright.sync_api import expect

VIEWS = ("Timeline", "Conversation", "Changes", "Graph", "Cost", "Divergences", "Forks")
PATIENCE = 90_000

expect.set_options(timeout=PATIENCE)


class Tab:
    def __init__(self, browser, url, fragment="", *, width=1400, **options):
        self.url, self.requests, self.errors = url, [], []
        self.page = page = browser.new_page(viewport={"width": width, "height": 900}, **options)
        page.set_default_timeout(PATIENCE)
        page.on("request", lambda request: self.requests.append(request.url.partition("#")[0]))
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", lambda message: self.errors.append(message.text))
        self.response = page.goto(url + fragment)
        self.view, self.pane = page.locator("#view"), page.locator(".pane")
        self.selected = page.get_by_role("option", selected=True)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def open(self, view):
        self.page.get_by_role("tab", name=view).click()

    def search(self, words):
        self.press("/")
        self.page.keyboard.insert_text(words)

    def unfold(self):
        """Open all that is folded."""
        while (closed := self["#view details:not([open]) > summary"]).count():
            closed.first.click()
