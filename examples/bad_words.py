"""Ban the word that the model would choose."""

from structured_output import Engine

with Engine() as engine:
    for words in (None, ["Paris"]):
        engine.add_request("What is the capital of France?", max_tokens=10, bad_words=words)
    while engine.has_unfinished_requests:
        for result in engine.step():
            print("banned:" if result.request_id else "free:", result.text)
