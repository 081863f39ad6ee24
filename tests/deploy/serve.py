"""Runs ministack so that it carries out each of Terraform's calls once.

On loopback and a busy machine, Go's AWS SDK now and then closes a connection whose answer is still unread, and
calls again. A call that creates something would then be refused as a conflict.
"""

import asyncio

import ministack.app

emulated, answers = ministack.app.app, {}


async def answer_to(scope, receive):
    messages = []

    async def keep(message):
        messages.append(message)

    await emulated(scope, receive, keep)
    return messages


async def app(scope, receive, send):
    headers = dict(scope.get("headers", []))
    call = headers.get(b"amz-sdk-invocation-id")
    if not call or b"aws-sdk-go" not in headers.get(b"user-agent", b""):
        return await emulated(scope, receive, send)
    if call not in answers:
        answers[call] = asyncio.ensure_future(answer_to(scope, receive))
    messages = await asyncio.shield(answers[call])
    # The SDK's retry after a refusal is meant to be tried anew.
    if messages[0]["status"] >= 400:
        answers.pop(call, None)
    for message in messages:
        await send(message)


if __name__ == "__main__":
    ministack.app.app = app
    ministack.app.main()
