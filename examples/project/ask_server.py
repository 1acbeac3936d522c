"""Takes an order through `grammarc serve`, with the grammar that `grammarc build` compiled."""

import sys

import openai
from cafe import parse_order

url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000/v1"
reply = openai.OpenAI(base_url=url, api_key="none").chat.completions.create(
    model="any",
    messages=[{"role": "user", "content": "Write an order for two large teas."}],
    extra_body={"grammar_name": "order", "beams": 4},
)
[choice] = reply.choices
if choice.finish_reason == "length":
    sys.exit("the order ran out of room, and may be made up")
print(choice.message.content, parse_order(choice.message.content or ""))
