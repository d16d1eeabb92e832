"""The decoders of WS-NeSyL and GSM. They write a walk through a text, then the rules that fold it.

What they write is z. Its hops are classes of relations, then `end`, then `none` as padding. Its
spans hold the conclusion about hops I to K - 1, or the last class where the proof has none.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ruleengine.neural.networks import Encoder, Encoding, PairReader, Text

from .attention import HIDDEN, AttendingCell, State, without_padding
from .task import padded, perceptron

LEAST_HOPS = 2
_SYMBOL_WIDTH, _DROPOUT = 32, 0.5
_TINY = 1e-20
# The first logits of a learnt stop: at the second entity of the question, and at any other.
_STOP_THERE, _STOP_ELSEWHERE = 4.0, -6.0


class ReadText(NamedTuple):
    """A batch of texts as graphs. A node is an entity, or a place on a given path."""

    memory: Tensor  # what the decoders attend to
    prior: Tensor
    odds: Tensor  # [batch, nodes, nodes, relations]: of each hop, against going nowhere
    nodes: Tensor  # [batch, nodes, width]
    is_last: Tensor  # [batch, nodes]
    first_state: Tensor
    kept: Tensor  # dropout's mask, which every z of a text shares
    traits: Tensor  # of the last entity


class Walks(NamedTuple):
    """Some walks for each text, all `[batch, walks, ...]`."""

    hops: Tensor
    log_p: Tensor


class _Turn(NamedTuple):
    """The decoder's state, `[batch, walks, ...]`."""

    pointer: Tensor  # a distribution over the walk's previous node and its current one
    last_hop: Tensor
    hidden: Tensor
    cell: Tensor


class Walker(nn.Module):
    """At each turn it points at the next entity and names the relation, given the hops so far.

    z does not say which entities a walk passed, so the pointer is a distribution, and log p(z|x)
    sums over them. With `generative` it is GSM's network: one decoder writes the hops and the
    rules, and learns when to stop. Otherwise a second decoder writes the rules, and a walk ends
    at the second entity of the question.

    The decoder's state adds at most `sway` to the logit of a relation or of stopping. With much
    more, it learns to write the answer at one hop and a neutral relation at the others.
    """

    def __init__(
        self,
        encoding: Encoding,
        converses: Sequence[int],
        conclusions: int,
        traits: int,
        generative: bool,
        sway: float,
    ) -> None:
        super().__init__()
        self.end, self.none, self.unused = len(converses), len(converses) + 1, conclusions
        self.sway = sway
        self.reader = PairReader(encoding, converses, traits)
        self.memory = nn.Linear(Encoder.width, HIDDEN)
        self.node = nn.Linear(Encoder.width, _SYMBOL_WIDTH)
        self.symbols = nn.Embedding(self.none + 1 + conclusions + 1, _SYMBOL_WIDTH)
        self.question = nn.Linear(2 * Encoder.width, HIDDEN) if encoding.roles else None
        self.perception = AttendingCell(2 * _SYMBOL_WIDTH)
        self.reasoning = None if generative else AttendingCell(2 * _SYMBOL_WIDTH)
        self.hop = nn.Linear(HIDDEN, self.end)
        self.conclusion = perceptron(HIDDEN + 2 * _SYMBOL_WIDTH, HIDDEN, conclusions + 1)
        self.stop = nn.Linear(HIDDEN, 1) if generative else None
        if generative:
            self.stop_at = nn.Parameter(torch.tensor([_STOP_ELSEWHERE, _STOP_THERE]))

    def forward(self, texts: Sequence[Text], paths: Sequence[Sequence[int]] = ()) -> ReadText:
        """`paths` replaces the texts' own."""
        paths = paths or [text.path for text in texts if text.path]
        links = self.reader(texts, paths)
        encoded, count = links.encoded, links.logits.shape[1]
        numbers = torch.arange(count, device=links.logits.device)
        odds = links.logits[..., :-1].exp()
        odds = odds + odds.transpose(1, 2)[..., self.reader.converses]
        entities = encoded.of_entity(numbers.expand(len(texts), -1))
        first_state = entities.new_zeros(len(texts), HIDDEN)
        if self.question:
            first_state = self.question(entities[:, :2].flatten(1)).tanh()
        if paths:
            odds, entities, is_last = _along(paths, odds, entities)
        else:
            allowed = (numbers[:, None] != numbers).float()
            allowed[:, 0] = allowed[0, 1] = 0  # a rule needs two hops
            odds = odds * allowed[..., None]
            is_last = (numbers == 1).expand(len(texts), -1)
        kept = nn.functional.dropout(odds.new_ones(len(texts), 1, HIDDEN), _DROPOUT, self.training)
        memory, nodes = self.memory(encoded.states).tanh(), self.node(entities)
        prior = without_padding(encoded.sentence)
        return ReadText(memory, prior, odds, nodes, is_last, first_state, kept, links.traits[:, 1])

    def hop_logs(self, read: ReadText, hops: Tensor) -> Tensor:
        """Feed the decoder some walks for each text, and return its log probabilities."""
        turn, turns = self._first_turn(read, hops.shape[1]), []
        for hop in hops.unbind(2):
            logs, following = self._next(read, turn)
            turn = _pointed(following, read, hop)
            turns.append(logs)
        return torch.stack(turns, 2)

    def log_p(self, read: ReadText, hops: Tensor, spans: Tensor | None) -> Tensor:
        """Return log p(z|x), or without `spans` that of the hops alone, `[batch, walks]`."""
        of_hops = (_picked(self.hop_logs(read, hops), hops) * (hops != self.none)).sum(2)
        if spans is None:
            return of_hops
        logs = self.span_logits(read, hops, spans).log_softmax(-1)
        return of_hops + (_picked(logs, spans) * (spans != self.unused)).sum((2, 3))

    def search(self, read: ReadText, width: int, longest: int, must_arrive: bool = False) -> Walks:
        """Return the most probable walks that end, by beam search, the best first."""
        turn, rows = self._first_turn(read, 1), _range(read.odds, 0)[:, None]
        hops, log_p = rows.new_zeros(len(rows), 1, 0), read.odds.new_zeros(len(rows), 1)
        for place in range(longest + 1):
            logs, turn = self._next(read, turn)
            if must_arrive:
                logs[..., self.end].masked_fill_(~read.is_last[:, place, None], -math.inf)
            totals = (log_p[..., None] + self._open(logs, hops, place == longest)).flatten(1)
            log_p, best = totals.topk(min(width, totals.shape[1]))
            parents, hop = best // logs.shape[-1], best % logs.shape[-1]
            hops = torch.cat([hops[rows, parents], hop[..., None]], 2)
            turn = _pointed(_Turn(*(part[rows, parents] for part in turn)), read, hop)
            if ((hop >= self.end) | log_p.isneginf()).all():
                break
        return Walks(hops, log_p)

    def sample(self, read: ReadText, count: int, longest: int) -> Walks:
        """Draw walks. One that goes nowhere, or does not end in time, gets -inf."""
        turn = self._first_turn(read, count)
        hops, log_p = turn.last_hop[..., None][..., :0], read.odds.new_zeros(turn.last_hop.shape)
        for place in range(longest + 1):
            logs, turn = self._next(read, turn)
            hop = (logs - torch.empty_like(logs).exponential_().log()).argmax(-1)
            hop = hop.masked_fill((hops >= self.end).any(2), self.none)
            log_p = log_p + _picked(self._open(logs, hops, place == longest), hop)
            hops, turn = torch.cat([hops, hop[..., None]], 2), _pointed(turn, read, hop)
        return Walks(hops, log_p)

    def concluded(self, read: ReadText, hops: Tensor) -> Tensor:
        """Write the best conclusions from the left, and return the logits of each walk's last."""
        size, lengths = hops.shape[2], (hops < self.end).sum(2)
        spans = hops.new_full((*hops.shape, size), self.unused)
        last = read.odds.new_zeros(*lengths.shape, self.unused)
        for end in range(LEAST_HOPS, size):
            is_used = lengths >= end
            spans[:, :, 0, end] = torch.where(is_used, 0, self.unused)
            logits = self.span_logits(read, hops, spans)[:, :, 0, end, :-1]
            spans[:, :, 0, end] = logits.argmax(-1).where(is_used, self.unused)
            last = logits.where(is_used[..., None], last)
        return last

    def retraced(self, read: ReadText, hops: Tensor) -> tuple[Tensor, list[int]]:
        """Return the probability of each hop of one walk, and its most probable nodes."""
        turn, chances, moves = self._first_turn(read, 1), [], []
        for hop in hops.unbind(2):
            logs, following = self._next(read, turn)
            turn = _pointed(following, read, hop)
            chances.append(_picked(logs, hop).exp())
            moves += [turn.pointer[0, 0]] * bool(hop < self.end)
        nodes = [int((moves[-1].sum(0) * (1 + 1e6 * read.is_last[0])).argmax())]
        for move in reversed(moves):
            nodes.append(int(move[:, nodes[-1]].argmax()))
        return torch.cat(chances, 1), nodes[::-1]

    def _open(self, logs: Tensor, hops: Tensor, must_end: bool) -> Tensor:
        """Keep the classes that may follow these hops. After the end, `none` is free."""
        classes = _range(logs, -1)
        may_end = (classes == self.end) & (hops.shape[2] >= LEAST_HOPS)
        going = logs.masked_fill(~(may_end | (classes < self.end) & (not must_end)), -math.inf)
        padding = torch.where(classes == self.none, 0.0, -math.inf)
        return torch.where((hops >= self.end).any(2, keepdim=True), padding, going)

    def _first_turn(self, read: ReadText, walks: int) -> _Turn:
        batch, nodes = read.is_last.shape
        pointer = read.odds.new_zeros(batch, walks, nodes, nodes)
        pointer[..., 0, 0] = 1
        hidden = read.first_state[:, None].expand(-1, walks, -1)
        last_hop = torch.full((batch, walks), self.none, device=pointer.device)
        return _Turn(pointer, last_hop, hidden, hidden)

    def _next(self, read: ReadText, turn: _Turn) -> tuple[Tensor, _Turn]:
        """Return the log probability of each class. The new pointer weighs each possible move."""
        fed = torch.cat([self.symbols(turn.last_hop), turn.pointer.sum(2) @ read.nodes], -1)
        state = turn.hidden.flatten(0, 1), turn.cell.flatten(0, 1)
        output, following, _ = self.perception(fed, state, read.memory, read.prior)
        output = output * read.kept
        stops = read.is_last[:, None].float()
        if self.stop:
            stops = (
                self.stop_at[read.is_last.long()][:, None] + self._swayed(self.stop(output))
            ).sigmoid()
        # A walk never steps straight back, and its other moves share their odds with `none`.
        elsewhere = 1 - torch.eye(read.odds.shape[1], device=fed.device)
        liking = self._swayed(self.hop(output)).exp()
        moves = (liking @ read.odds.flatten(1, 2).mT).unflatten(2, elsewhere.shape)
        going = turn.pointer * (1 - stops)[:, :, None] / (1 + elsewhere @ moves.mT)
        onward = going.mT @ elsewhere
        relations = onward.flatten(2) @ read.odds.flatten(1, 2) * liking
        ending = (turn.pointer.sum(2) * stops).sum(2, keepdim=True)
        chances = torch.cat([relations, ending, going.sum((2, 3))[..., None]], -1)
        hidden, cell = (part.view(turn.hidden.shape) for part in following)
        return (chances + _TINY).log(), _Turn(onward, turn.last_hop, hidden, cell)

    def _swayed(self, logits: Tensor) -> Tensor:
        return self.sway * (logits / self.sway).tanh()

    def span_logits(self, read: ReadText, hops: Tensor, spans: Tensor) -> Tensor:
        """Go through the proof from its leaves up, feeding the decoder each rule's premises."""
        size, ends = hops.shape[2], _range(hops, 2)
        is_used, is_hop = spans != self.unused, ends[:, None] + 1 == ends
        symbols = torch.where(is_hop, hops[..., None], spans + self.none + 1)
        is_stated = is_used | is_hop
        # A span follows those that end sooner, and the shorter ones that end with it.
        rank = ends * size - ends[:, None]
        places = rank.where(is_used, size**2).flatten(2).argsort(2)[..., : size - LEAST_HOPS]
        logits = read.odds.new_zeros(*hops.shape[:2], size**2, self.unused + 1)
        state: State | None = None
        texts, walks = _range(hops, 0)[:, None], _range(hops, 1)
        for place in places.unbind(2):
            low, high = place // size, place % size
            cut = (is_stated[texts, walks, low] & is_stated.mT[texts, walks, high]).byte().argmax(2)
            halves = [symbols[texts, walks, low, cut], symbols[texts, walks, cut, high]]
            premises = self.symbols(torch.stack(halves, -1)).flatten(2)
            decoder = self.reasoning or self.perception
            output, state, _ = decoder(premises, state, read.memory, read.prior)
            heads = self.conclusion(torch.cat([output * read.kept, premises], -1))
            logits = logits.index_put((texts, walks, place), heads)
        return torch.unflatten(logits, 2, (size, size))


def _pointed(turn: _Turn, read: ReadText, hop: Tensor) -> _Turn:
    """Move the pointer along the hop that was written."""
    texts, relation = _range(hop, 0)[:, None], hop.clamp(max=read.odds.shape[-1] - 1)
    pointer = turn.pointer * read.odds[texts, :, :, relation]
    return turn._replace(pointer=pointer / (pointer.sum((2, 3), True) + 1e-15), last_hop=hop)


def _along(
    paths: Sequence[Sequence[int]], odds: Tensor, entities: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Make a node of each place on a path, since a path may pass an entity twice."""
    order, texts = padded(paths, odds.device), _range(odds, 0)[:, None]
    places, last = _range(order, 1), order.new_tensor([len(path) - 1 for path in paths])
    hops = odds[texts, order, order.roll(-1, 1)]
    # The walk is known to go on, so only the relation is in doubt.
    sure = 1e4 * hops / hops.sum(-1, keepdim=True) * (places < last[:, None])[..., None]
    is_next = places[:, None] + 1 == places
    return sure[:, :, None] * is_next[..., None], entities[texts, order], places == last[:, None]


def _range(tensor: Tensor, axis: int) -> Tensor:
    return torch.arange(tensor.shape[axis], device=tensor.device)


def _picked(logs: Tensor, classes: Tensor) -> Tensor:
    return logs.gather(-1, classes[..., None])[..., 0]
