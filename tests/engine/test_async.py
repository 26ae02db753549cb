import asyncio

import pydantic
import pytest

from structured_output import AsyncEngine, Constraint, ConstraintError, StructuredOutputError


class Person(pydantic.BaseModel):
    name: str
    age: int


def about(age):
    return f"Ada is {age}. Describe her as JSON."


def test_tasks_share_the_batch_and_get_their_own_answers(source):
    async def main():
        async with AsyncEngine(source, threads=1, synchronous=True) as engine:
            runtime, passes = engine._driver.calls._runtime, []
            forward = runtime._model.forward
            runtime._model.forward = lambda feeds: passes.append(feeds) or forward(feeds)

            async def streamed():
                *deltas, result = [item async for item in engine.stream(about(73), Person)]
                assert "".join(delta.text for delta in deltas) == result.text
                return result

            first, (second, third), last, refusal = await asyncio.gather(
                engine.generate(about(21), Person),
                engine.generate_many([about(36), about(48)], Person),
                streamed(),
                engine.generate("Hi", Constraint.regex("(")),
                return_exceptions=True,
            )
            results = [first, second, third, last]
            assert [result.parsed.age for result in results] == [21, 36, 48, 73]
            assert isinstance(refusal, ConstraintError)
            assert len(passes) < sum(result.usage.passes for result in results) / 2

    asyncio.run(main())


def test_cancelling_a_task_ends_its_request(source):
    async def main():
        async with AsyncEngine(source, threads=1, max_batch_size=1) as engine:
            endless = Constraint.regex("[a-z ]{90000}")
            task = asyncio.create_task(
                engine.generate("Hi", endless, max_tokens=8000, budget=False)
            )
            await asyncio.sleep(0.3)
            task.cancel()
            # It could not start while the other request had the only place in the batch.
            request_id = await engine.add_request(about(36), Person)
            results = []
            while engine.has_unfinished_requests:
                results += await engine.step()
            assert [(r.request_id, r.parsed.age) for r in results] == [(request_id, 36)]
            left = asyncio.create_task(
                engine.generate("Hi", endless, max_tokens=8000, budget=False)
            )
            await asyncio.sleep(0.1)
        with pytest.raises(StructuredOutputError, match="aborted"):
            await left
        with pytest.raises(StructuredOutputError, match="closed"):
            await engine.generate("Hi")

    asyncio.run(asyncio.wait_for(main(), 120))


def test_a_model_that_cannot_load_raises_at_the_start(tmp_path):
    async def main():
        async with AsyncEngine(tmp_path / "absent.gguf"):
            pass

    with pytest.raises(StructuredOutputError, match=r"absent\.gguf"):
        asyncio.run(main())


def test_closing_reports_its_aborts_and_dropping_ends_the_thread(tiny_gguf):
    async def main():
        async with AsyncEngine(tiny_gguf) as engine:
            await engine.add_request("Hi")
        assert [result.finish_reason for result in await engine.step()] == ["abort"]
        assert not engine.has_unfinished_requests

    asyncio.run(main())
    thread = AsyncEngine(tiny_gguf)._driver._thread
    thread.join(60)
    assert not thread.is_alive()
