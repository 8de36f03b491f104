import asyncio
import os
from functools import partial
from pathlib import Path

from lightrag import LightRAG, QueryParam
from lightrag.llm.openai import gpt_4o_mini_complete, openai_embed
from lightrag.rerank import generic_rerank_api
from lightrag.utils import EmbeddingFunc, Tokenizer


class Characters:
    """tiktoken would download its tables."""

    def encode(self, content):
        return list(map(ord, content))

    def decode(self, tokens):
        return "".join(map(chr, tokens))


async def main():
    rag = LightRAG(
        working_dir="output",
        tokenizer=Tokenizer("characters", Characters()),
        llm_model_func=gpt_4o_mini_complete,
        embedding_func=EmbeddingFunc(embedding_dim=8, func=openai_embed.func),
        rerank_model_func=partial(
            generic_rerank_api, model="rerank", base_url=os.environ["RERANK_URL"], api_key=None
        ),
        cosine_better_than_threshold=-1,
    )
    await rag.initialize_storages()
    await rag.ainsert([note.read_text() for note in sorted(Path("input").iterdir())])
    Path("answer.txt").write_text(await rag.aquery("When does the ferry leave?", QueryParam(mode="mix")))
    await rag.finalize_storages()


asyncio.run(main())
