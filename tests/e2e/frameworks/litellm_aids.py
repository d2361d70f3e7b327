"""Loaded by the LiteLLM under test. It accepts any key without a database, and says which worker has answered."""

import os

from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import UserAPIKeyAuth


async def accept_key(request, api_key):
    return UserAPIKeyAuth(api_key=api_key)


class WorkerHeader(CustomLogger):
    async def async_post_call_response_headers_hook(self, data, user_api_key_dict, response, **_):
        return {"x-worker": str(os.getpid())}


worker_header = WorkerHeader()
