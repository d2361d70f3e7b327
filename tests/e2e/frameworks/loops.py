"""Runs an agent in a real framework, as a user would. It is a program of its own, with the frameworks on its path.

Each line on standard input describes a run. The line that it prints in answer says what the framework kept in its own
history, and how many tokens trimtab says that it has saved.
"""

import asyncio
import json
import sys
import traceback
from dataclasses import dataclass, field

from tests.e2e.frameworks.task import screenshot_url
from tests.support.build import listing

PROMPT = "You read files."
CACHING = {"cache_control": {"type": "ephemeral"}}  # Claude caches nothing unasked, and then every rewrite is free.


@dataclass
class Run:
    framework: str
    api: str
    model: str
    url: str
    topics: list
    streams: bool = False
    options: dict | None = field(default_factory=dict)  # None runs the framework without trimtab.


def read(file_path: str) -> str:
    """Read a file."""
    return listing(file_path)


async def langchain(run):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    from trimtab.langchain import TrimtabMiddleware

    if run.api == "messages":
        model = ChatAnthropic(model=run.model, base_url=run.url, max_tokens=1000, model_kwargs=CACHING)
    else:
        model = ChatOpenAI(model=run.model, base_url=f"{run.url}/v1", use_responses_api=run.api == "responses")
    trimtab = None if run.options is None else TrimtabMiddleware(**run.options)

    def screenshot(number: int):
        """Look at the screen."""
        return [{"type": "image_url", "image_url": {"url": screenshot_url(number)}}]

    agent = create_agent(model, [read, screenshot], system_prompt=PROMPT, middleware=[trimtab] if trimtab else [])

    async def history(topic):
        question = {"messages": [{"role": "user", "content": f"Look into {topic}."}]}
        if not run.streams:
            return (await asyncio.to_thread(agent.invoke, question))["messages"]
        parts = [part async for part in agent.astream(question, stream_mode=["messages", "values"])]
        return parts[-1][1]["messages"]

    return trimtab, await asyncio.gather(*map(history, run.topics))


async def pydantic_ai(run):
    from pydantic_ai import Agent, BinaryContent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    from trimtab.pydantic_ai import TrimtabCapability

    if run.api == "messages":
        provider = AnthropicProvider(base_url=run.url)
        model = AnthropicModel(run.model, provider=provider, settings={"max_tokens": 1000, "anthropic_cache": True})
    else:
        kind = OpenAIResponsesModel if run.api == "responses" else OpenAIChatModel
        model = kind(run.model, provider=OpenAIProvider(base_url=f"{run.url}/v1"))
    trimtab = None if run.options is None else TrimtabCapability(**run.options)

    def screenshot(number: int):
        """Look at the screen."""
        return BinaryContent.from_data_uri(screenshot_url(number))

    agent = Agent(model, instructions=PROMPT, tools=[read, screenshot], capabilities=[trimtab] if trimtab else [])

    async def drain(_context, events):
        async for _ in events:
            pass

    async def history(topic):
        result = await agent.run(f"Look into {topic}.", event_stream_handler=drain if run.streams else None)
        return result.all_messages()

    return trimtab, await asyncio.gather(*map(history, run.topics))


async def openai_agents(run):
    from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, ToolOutputImage, function_tool
    from openai import AsyncOpenAI

    from trimtab.openai_agents import TrimtabModel

    kind = OpenAIResponsesModel if run.api == "responses" else OpenAIChatCompletionsModel
    model = kind(run.model, AsyncOpenAI(base_url=f"{run.url}/v1"))
    trimtab = None if run.options is None else TrimtabModel(model, **run.options)

    def screenshot(number: int):
        """Look at the screen."""
        return ToolOutputImage(image_url=screenshot_url(number))

    tools = [function_tool(read), function_tool(screenshot), *(trimtab.tools if trimtab else [])]
    agent = Agent("reader", instructions=PROMPT, model=trimtab or model, tools=tools)

    async def history(topic):
        if not run.streams:
            return (await Runner.run(agent, f"Look into {topic}.", max_turns=50)).to_input_list()
        result = Runner.run_streamed(agent, f"Look into {topic}.", max_turns=50)
        async for _ in result.stream_events():
            pass
        return result.to_input_list()

    return trimtab, await asyncio.gather(*map(history, run.topics))


async def main():
    for line in sys.stdin:
        run = Run(**json.loads(line))
        try:
            trimtab, histories = await globals()[run.framework](run)
            kept = repr(histories)
            outcome = {
                "kept_lines": kept.count("says something plain on line 150"),
                "kept_markers": "[trimtab " in kept,
                "saved_tokens": trimtab.savings().tokens if trimtab else 0,
            }
        except Exception:
            outcome = {"error": traceback.format_exc()}
        print(json.dumps(outcome), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
