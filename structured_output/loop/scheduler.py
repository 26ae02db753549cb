"""Which requests run, and what each of them feeds to the next pass."""

from itertools import accumulate
from typing import NamedTuple

from .drafts import Drafts
from .model import Feed, Model
from .options import Path
from .prefixes import Held, Prefixes, common_length
from .request import Request
from .searches import Branches, branches_for

#: A request waits a pass for another to read their common prefix, if that saves so many tokens.
_WORTH_WAITING = 8


class Pass(NamedTuple):
    #: The first feeds go to the requests' own sequences, one for each of `readers`. Those that want
    #: logits come first.
    feeds: list[Feed]
    readers: list[Request]
    #: The other feeds are those of searches over options.
    branches: list[tuple[Request, Branches]]
    #: The tokens at the end of a reader's feed that it has yet to write.
    drafts: dict[Request, list[int]]

    @property
    def requests(self) -> list[Request]:
        return self.readers + [request for request, _ in self.branches]

    @property
    def due(self) -> dict[Request, int]:
        """The readers that get logits, each with its first row. A draft token adds a row."""
        starts = accumulate((feed.logits for feed in self.feeds), initial=0)
        readers = zip(self.readers, self.feeds, starts, strict=False)
        return {request: start for request, feed, start in readers if feed.logits}

    @property
    def paths(self) -> list[tuple[Request, Path]]:
        """What the last rows are for."""
        return [(request, path) for request, own in self.branches for path in own.paths]


class Scheduler:
    def __init__(self, model: Model, max_running: int, max_kept: int) -> None:
        self.waiting: list[Request] = []
        self.running: list[Request] = []
        self._model, self._prefixes = model, Prefixes(model, max_kept)
        #: `_room` is lower for a while after the model has run out of memory.
        self._room = self._max_running = max_running
        #: The most paths that a search reads in one pass. It is lowered in the same way.
        self._search_width = model.max_sequences

    def admit(self) -> list[Request]:
        """Start the requests that can start. One whose grammar is not ready is passed over."""
        admitted = []
        for request in self.waiting:
            if len(self.running) >= self._room:
                break
            future = request.compiling
            is_ready = not future or (future.done() and not future.exception())
            if is_ready and not self._follows(request):
                request.held = self._prefixes.open(request.context)
                if request.cached_tokens is None:
                    request.cached_tokens = len(request.held.tokens)
                self.running.append(request)
                admitted.append(request)
        if admitted:
            self.waiting = [request for request in self.waiting if request.held is None]
        return admitted

    def schedule(self, drafts: Drafts | None) -> Pass:
        """Short feeds go first, so that a long prompt is read in parts beside them."""
        unread = {request: self._unread(request) for request in self.running}
        room, fed = self._model.pass_tokens, []
        for request in sorted(filter(unread.get, unread), key=lambda r: len(unread[r])):
            if tokens := unread[request][: max(room, 0)]:
                is_due = len(tokens) == len(unread[request]) and not _is_branching(request)
                fed.append((request, Feed([_held(request).id], tokens, is_due)))
                room -= len(tokens)
        fed.sort(key=lambda pair: not pair[1].logits)
        limits = {request: self._draft_limit(request) for request, feed in fed if feed.logits}
        chosen = drafts.choose(limits, room) if drafts else {}
        room -= sum(map(len, chosen.values()))
        feeds = [_with_draft(feed, chosen.get(request, [])) for request, feed in fed]
        step = Pass(feeds, [request for request, _ in fed], [], chosen)
        searching = [request for request in self.running if not unread[request]]
        for count, request in enumerate(searching):
            others = len(searching) - count
            spare = self._prefixes.spare
            share = min(spare, self._search_width, max(min(room, spare) // others, 1))
            if share and room > 0:
                paths = request.searches[-1].next_paths(
                    share, max(self._model.pass_cost // len(searching), 2)
                )
                own = branches_for(paths, _held(request), self._prefixes, self._model.can_truncate)
                step.branches.append((request, own))
                step.feeds.extend(own.feeds)
                room -= sum(len(feed.tokens) for feed in own.feeds)
        return step

    def after(self, step: Pass, has_run: bool) -> None:
        for _, own in step.branches:
            for fork in own.forks:
                self._prefixes.free(fork)
        if has_run:
            for request, feed in zip(step.readers, step.feeds, strict=False):
                _held(request).tokens.extend(feed.tokens)
            for request in step.requests:
                request.passes += 1

    def retire(self, request: Request) -> None:
        if request.held is None:
            self.waiting.remove(request)
            return
        self._prefixes.keep(request.held)
        self.running.remove(request)
        request.held, self._room = None, min(self._room + 1, self._max_running)
        self._search_width = min(2 * self._search_width, self._model.max_sequences)

    def make_room(self, step: Pass) -> bool:
        """Free a kept sequence, or narrow the searches, or put back the newest request."""
        if self._prefixes.evict():
            return True
        widest = max((len(own.paths) for _, own in step.branches), default=0)
        if (width := min(widest, self._search_width)) > 1:
            self._search_width = width // 2
            return True
        if has_others := len(self.running) > 1:
            self.put_back(self.running[-1:], len(self.running) - 1)
        return has_others

    def put_back(self, requests: list[Request], room: int) -> None:
        """They lose their sequences, but not their outputs. Only `room` requests run for now."""
        for request in requests:
            self._prefixes.free(_held(request))
            self.running.remove(request)
            request.held = None
        self.waiting[:0], self._room = sorted(requests, key=lambda r: r.id), room

    def _follows(self, request: Request) -> bool:
        """Whether a running request is about to read much of this one's prompt."""
        if not (self._prefixes.is_on and self._model.can_truncate):
            return False
        leaders = [r.prompt for r in self.running if len(_held(r).tokens) < len(r.prompt)]
        shared = max((common_length(prompt, request.prompt) for prompt in leaders), default=0)
        least = max(_WORTH_WAITING, self._model.pass_cost // 4)
        return shared >= least and shared - self._prefixes.longest(request.prompt)[1] >= least

    def _draft_limit(self, request: Request) -> int:
        room = request.room(self._model.context_length)
        return 0 if request.searches else room - len(request.output) - 1

    def _unread(self, request: Request) -> list[int]:
        """The tokens that its sequence lacks, once it has dropped those that were taken back."""
        held, context = _held(request), request.context
        # To get a token's logits again, the model must read that token again.
        self._prefixes.truncate(held, len(context) - (not _is_branching(request)))
        return context[len(held.tokens) :]


def _with_draft(feed: Feed, draft: list[int]) -> Feed:
    return Feed(feed.sequences, [*feed.tokens, *draft], feed.logits + len(draft)) if draft else feed


def _is_branching(request: Request) -> bool:
    return bool(request.searches) and request.searches[-1].has_started


def _held(request: Request) -> Held:
    assert request.held is not None
    return request.held
