"""Requests to Jev, through the official SDK. They block, so they run on the judge's own thread."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

import typesafe_sdk as sdk

from trimtab.context.message import Message, Role, Source, Text
from trimtab.judges.jev.questions import WORDING, Batch, Question, Record
from trimtab.settings.schema import Settings

SMALLEST_SHARE = 1 / 32
PERMANENT_STATUSES = (401, 403, 404)  # After one of these, every other batch would fail too.


@dataclass(frozen=True)
class JevReply:
    scores: dict[Question, float] = field(default_factory=dict)
    model: str | None = None  # This is the version that answered, since an alias may move.
    failure: str | None = None


def ask(record: Record, questions: list[Question], settings: Settings) -> Iterator[JevReply]:
    """One reply for each batch. A batch that fails does not stop the others."""
    key = settings.jev_api_key or os.environ.get("TYPESAFE_API_KEY")
    if not key:
        yield JevReply(failure="there is no key: set TYPESAFE_API_KEY (any value, for a server without keys)")
        return
    with _client(key, settings) as client:
        share = 1.0
        while questions:
            batch = record.batch(questions, share)
            try:
                yield _ask_batch(client, batch)
            except sdk.TypeSafeAPIError as error:
                too_large = error.status == 413 or "max_tokens_exceeded" in str(error.body)
                if too_large and share > SMALLEST_SHARE:
                    share /= 2
                    continue
                malformed = isinstance(error, sdk.TypeSafeAPIResponseValidationError)
                # The error's own text is not shown, since it may repeat the key or the state.
                yield JevReply(failure="its reply was malformed" if malformed else f"it answered HTTP {error.status}")
                if error.status in PERMANENT_STATUSES:
                    return
            except sdk.TypeSafeAPIConnectionError as error:
                yield JevReply(failure="it timed out" if isinstance(error, TimeoutError) else "it cannot be reached")
                return
            questions = questions[len(batch.questions) :]


def probe(settings: Settings) -> JevReply:
    """One question about a made-up message, to see whether the service answers."""
    sample = Message(id="probe", origin="probe", role=Role.USER, source=Source.PERSON, blocks=(Text("Say hello."),))
    return next(ask(Record([sample], settings), [Question(sample.origin, "needed")], settings))


def _client(key: str, settings: Settings) -> sdk.TypeSafeClient:
    return sdk.TypeSafeClient(
        api_key=key,
        model=settings.jev_model,
        # dsh-jev-prune's setting held the whole address.
        base_url=settings.jev_base_url.rstrip("/").removesuffix("/v1/systemone"),
        timeout=settings.jev_timeout_ms / 1000,
        retry=sdk.RetryPolicy(max_retries=settings.jev_max_retries, backoff_initial=settings.jev_retry_base_ms / 1000),
        compression=False,  # Not all compatible servers take zstd.
    )


def _ask_batch(client: sdk.TypeSafeClient, batch: Batch) -> JevReply:
    response = client.system_one(state=batch.state, questions={q.name: _noul(q) for q in batch.questions})
    # The SDK lets a missing answer and one out of range pass.
    answers = {question: response.nouls.get(question.name) for question in batch.questions}
    scores = {question: answer.noul for question, answer in answers.items() if answer and 0 <= answer.noul <= 1}
    bad = len(answers) - len(scores)
    return JevReply(scores, response.model, f"{bad} of its answers were missing or out of range" if bad else None)


def _noul(question: Question) -> sdk.Noul:
    statement, yes, no = WORDING[question.axis]
    return sdk.Noul(instructions=statement.format(tag=question.origin), criteria={"true": yes, "false": no})
