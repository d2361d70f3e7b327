"""Keeps results small where a log is read only for its figures.

Python stores a text with a single emoji at four bytes a character, and tools print such signs all the time. A packed
result holds its text as UTF-8 and its images as their size alone. It has the same size in tokens as the original.
"""

from msgspec import structs

from trimtab.context.message import Block, Message, Opaque, Text, block_tokens

PACKED = "packed_text"


def packed(result: Message) -> Message:
    blocks = tuple(map(_packed_block, result.blocks))
    return structs.replace(result, blocks=blocks, raw=None)


def unpacked_text(result: Message) -> str:
    """The text of a result, whether it is packed or not."""
    texts = []
    for block in result.blocks:
        if isinstance(block, Text):
            texts.append(block.text)
        elif isinstance(block, Opaque) and block.kind == PACKED and isinstance(block.raw, bytes):
            texts.append(block.raw.decode(errors="surrogatepass"))
    return "\n".join(texts)


def _packed_block(block: Block) -> Block:
    if isinstance(block, Opaque):
        return Opaque(block.kind, None, block.tokens)
    if isinstance(block, Text) and not block.text.isascii():
        return Opaque(PACKED, block.text.encode(errors="surrogatepass"), block_tokens(block))
    return block
