"""What to change in an input that the provider has refused."""

from dataclasses import replace

from talkway.agent.bisection import Bisection, Revised, TooMuch
from talkway.agent.inputs.pipeline import ReadyInput
from talkway.agent.providers import ModelRequest, Provider, ProviderError
from talkway.context.counting import IMAGE_TOKENS
from talkway.context.learning import with_fewer_tokens, with_less_media
from talkway.context.spec import Learned
from talkway.hub import LiveConversation
from talkway_protocol.records import RunEnded
from talkway_protocol.settings import ContextStrategy


async def remedy(
    provider: Provider,
    live: LiveConversation,
    ready: ReadyInput,
    request: ModelRequest,
    refusal: ProviderError,
) -> Learned:
    """Raises the refusal if no change would help."""
    spec, media, tokens = ready.selected.spec, ready.media, ready.estimate.counted
    if refusal.blame is None or (refusal.blame == "unclear" and not _last_run_failed(ready)):
        raise refusal
    is_media = _is_mostly_media(ready, refusal)
    if is_media and len(media.copies) > 1:
        return with_less_media(spec.learned, media.size)
    if is_media or refusal.blame in ("content", "unclear"):
        try:
            offenders = await Bisection(provider, live, ready, request, refusal).offenders()
        except Revised:
            return spec.learned  # Nothing is learned, and the input is built again.
        except TooMuch:
            pass  # It needs fewer tokens, as below.
        else:
            # If one picture was at fault, the limit on all pictures' bytes can go again.
            learned = replace(spec.learned, media_bytes=None) if is_media else spec.learned
            return learned.without(offenders)
    if spec.strategy is ContextStrategy.NONE and not ready.selected.recall.turns:
        raise refusal
    return with_fewer_tokens(ready.selected, tokens)


def _is_mostly_media(ready: ReadyInput, refusal: ProviderError) -> bool:
    """Whether pictures and sounds are a large part of what there is too much of."""
    media, tokens = ready.media, ready.estimate.counted
    if refusal.blame == "bytes" and media.size > tokens:  # A token takes about four bytes.
        return True
    return refusal.blame in ("bytes", "tokens") and 2 * IMAGE_TOKENS * len(media.copies) > tokens


def _last_run_failed(ready: ReadyInput) -> bool:
    """One 500 is likelier an outage. Another on the next turn may be about the history."""
    ends = (record for record in reversed(ready.selected.records) if isinstance(record, RunEnded))
    return next((end.outcome == "failed" for end in ends), False)
