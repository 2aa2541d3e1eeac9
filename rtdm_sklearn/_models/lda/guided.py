"""The fit of a topic model that is guided by a vector (an embedding) for each document.

The vectors cluster the documents into groups, one for each topic. A document's probabilities of
belonging to the groups, times a learned weight, are added to its prior on topic shares as
pseudo-tokens. The words' vectors add pseudo-counts to each topic. Each topic keeps its group's
centre, so that new documents get pseudo-tokens too.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from ..._data.rows import Block, LocalRows, Rows, block_with_side
from ..._linalg.arrays import Array, normalize, per_entry, row_sums, with_values
from ..._protocol.parameters import Parameters
from ..._protocol.prior import MStepPrior, has_target
from ..._protocol.solver import Description, InitialFit, Round, Start
from ..._vectors.groups import GROUP_SMOOTHING, Neighbourhood, group_probabilities
from ..._vectors.rows import mean_vector, unit
from ..._vectors.words import word_targets
from ...exceptions import DataWarning
from .corpus import Corpus
from .em import EMBlock, EMInput, em_round
from .inference import assign_tokens, topic_shares
from .model import VECTOR_PARAMETERS
from .moments import topic_parameters
from .solver import TopicSolver

# Fixed: about how many non-zero counts `_vector_weight` samples.
_VALIDATION_ENTRIES = 10_000
# Fixed: the fixed-point rounds of `_vector_weight`.
_WEIGHT_ROUNDS = 8
# Fixed: the (lowest, highest) number of pseudo-tokens that `_vector_weight` returns.
_BOUNDS = (0.1, 1000.0)
# Tuned on bbc_news, 20newsgroups, cohen_all and stackoverflow. A long text's words are correlated,
# so their count overstates their evidence. In `guided_shares`, the vector gets at least this many
# pseudo-tokens per real token.
_MIN_VECTOR_SHARE = 0.7


def guided_shares(parameters: Mapping[str, Array], block: Block) -> Array:
    """Each document's topic shares, from its words and, if the block has vectors, its vector."""
    if not block.side:
        return topic_shares(parameters, block.values)
    memberships = group_probabilities(parameters["centres"], parameters["components"], block)
    least = _MIN_VECTOR_SHARE * row_sums(block.values)[:, None]
    pseudo = memberships * np.maximum(parameters["vector_weights"], least)
    tokens = assign_tokens(parameters, block.values, pseudo_tokens=pseudo)
    return normalize(tokens + pseudo + parameters["doc_topic_prior"])


def centres_by_words(parameters: Parameters, block: Block) -> Array:
    """(K, E) each topic's mean document vector, weighted by the cube of the topic's share."""
    return unit(
        (topic_shares(parameters, block.values).T ** 3 * block.weights) @ block.side["vectors"]
    )


def _smoothed(counts: Array) -> Array:
    """(K, D) ``counts`` plus pseudo-counts in proportion to the corpus's word frequencies."""
    return counts + GROUP_SMOOTHING * counts.shape[1] * normalize(counts.sum(axis=0) + 1)


def _vector_weight(
    neighbours: Neighbourhood, memberships: Array, validation_word_weights: Array, alphas: Array
) -> float:
    """The number of pseudo-tokens that a text's group memberships should add to its prior.

    A fixed-point iteration maximises the likelihood of each word given the text's other words.
    """
    weighted = memberships * neighbours.weights[:, None]
    topics = _smoothed((neighbours.counts.T @ weighted).T)
    rows = np.arange(0, len(weighted), neighbours.counts.nnz // _VALIDATION_ENTRIES + 1)
    counts, memberships, weighted = neighbours.counts[rows], memberships[rows], weighted[rows]
    lengths, values = row_sums(counts), counts.data[:, None]
    # Leave the whole document out of the topics, or its own words would favour its group.
    likelihoods = topics.T[counts.indices] - values * per_entry(counts, weighted)
    likelihoods = np.maximum(likelihoods, 1e-12) / per_entry(
        counts, topics.sum(axis=1) - weighted * lengths[:, None]
    )
    by_row = with_values(counts, np.ones(counts.nnz))
    by_row = type(by_row)(
        (by_row.data, np.arange(counts.nnz), counts.indptr), (len(weighted), counts.nnz)
    )
    entry_weights, prior = validation_word_weights[counts.indices], per_entry(counts, memberships)
    others, shares, weight = per_entry(counts, lengths) - counts.data, prior, 10.0
    for _ in range(_WEIGHT_ROUNDS):
        tokens = values * shares
        masses = np.maximum(per_entry(counts, by_row @ tokens) - tokens, 0) + alphas
        joint = likelihoods * (masses + weight * prior)
        total = joint.sum(axis=1)
        shares = joint / total[:, None]
        gain = entry_weights @ (np.sum(likelihoods * prior, axis=1) / total)
        cost = entry_weights @ (1 / (others + alphas.sum() + weight))
        weight = np.clip(weight * np.clip((gain + 1e-9) / (cost + 1e-9), 0.7, 1.4) ** 4, *_BOUNDS)
    return float(weight)


class _VectorInputs(NamedTuple):
    """What stays fixed through one run of EM."""

    em_input: EMInput
    others: dict[str, Array]  # the values of `VECTOR_PARAMETERS`
    targets: Array | None  # (K, D) from the words' vectors


@dataclass(frozen=True, kw_only=True)
class GuidedCorpus(Corpus):
    block: Block
    neighbours: Neighbourhood


@dataclass(frozen=True)
class GuidedSolver(TopicSolver):
    """Starts EM from clusters of vectors. If the vectors are uninformative, it is `TopicSolver`."""

    word_vectors: Array | None = None

    def prepare(self, rows: Rows) -> Corpus:
        data, block = super().prepare(rows), cast(Block, block_with_side(rows))
        size = self.model.n_components
        if (n_texts := len(np.unique(block.side["vectors"][block.weights > 0, :8], axis=0))) < size:
            raise ValueError(
                f"The texts have only {n_texts} distinct vectors, too few for n_components={size}. "
                "Lower n_components, or check the encoder."
            )
        neighbours = Neighbourhood(block, size)
        if neighbours.vectors_agree_with_words:
            fields = {name: getattr(data, name) for name in data.__dataclass_fields__}
            return GuidedCorpus(**fields, block=block, neighbours=neighbours)
        message = (
            "The vectors were not used: texts with similar vectors share no more words than "
            "others do. Check that the vectors are in the order of the texts, and that the "
            "encoder knows their language."
        )
        return replace(data, warnings=(*data.warnings, DataWarning(message)))

    def initial_fit(self, data: Corpus) -> InitialFit:
        if not isinstance(data, GuidedCorpus):
            return super().initial_fit(data)
        return InitialFit(data, None)

    def _start(self, data: GuidedCorpus, memberships: Array, anchors: Array) -> Parameters:
        """The start of EM, from the groups: their topics, their centres and the vector weight."""
        neighbours, alpha0 = data.neighbours, self.model.alpha0
        memberships = neighbours.refine_memberships(memberships, anchors)
        counts = (neighbours.counts.T @ (memberships * neighbours.weights[:, None])).T
        weights = normalize(counts.sum(axis=1) + 1)
        alpha0 = 1.0 if isinstance(alpha0, str) else alpha0
        start = topic_parameters(normalize(_smoothed(counts)), weights, alpha0)
        weight = _vector_weight(
            neighbours, memberships, data.validation_word_weights, start["doc_topic_prior"]
        )
        return start.replace(
            centres=unit(neighbours.centres(memberships, anchors)).astype(float),
            vector_weights=np.full(len(weights), weight),
        )

    def starts(self, data: Corpus, plain: Parameters | None, prior: MStepPrior) -> list[Start]:
        if not isinstance(data, GuidedCorpus):
            return super().starts(data, plain, prior)
        if plain is None:
            no_anchors = np.zeros((self.model.n_components, 1))
            return [Start(self._start(data, data.neighbours.clusters(), no_anchors))]
        if prior.is_empty:
            return []
        # A topic with a target gets an anchor, towards which its group's centre is pulled: the mean
        # vector of the documents that the topic explains. Other topics' anchors are zero.
        with_targets = super().starts(data, plain, prior)[0].parameters
        targeted = prior.masses > 0 if prior.learned is None else has_target(prior.learned)
        anchors = (
            centres_by_words(with_targets, data.block) * (targeted | (prior.masses > 0))[:, None]
        )
        given = prior.other_targets.get("centres", anchors)
        anchors = np.where(np.isnan(given), anchors, given)
        centres = np.where(anchors.any(axis=1, keepdims=True), anchors, plain["centres"])
        return [Start(self._start(data, data.neighbours.memberships_for(centres), anchors))]

    def _vector_inputs(self, data: GuidedCorpus, start: Parameters) -> _VectorInputs:
        memberships = group_probabilities(start["centres"], start.components, data.block)
        (block,) = data.blocks.sum(lambda block: [block])
        em_block = EMBlock(block)
        em_block.pseudo_tokens = memberships * start["vector_weights"]
        targets = None
        if self.word_vectors is not None:
            counts = (block.values.T @ (memberships * block.weights[:, None])).T
            targets = word_targets(counts, self.word_vectors)
        em_input = EMInput(
            LocalRows([em_block]),
            data.smoothing_weights,
            data.validation_word_weights,
            data.em_damping,
        )
        return _VectorInputs(em_input, {n: start[n] for n in VECTOR_PARAMETERS}, targets)

    def em_step(self, data: Corpus, last: Round, prior: MStepPrior) -> Round:
        if not isinstance(data, GuidedCorpus):
            return super().em_step(data, last, prior)
        inputs, memory = last.memory or (None, None)
        if inputs is None or last.state is None:
            inputs = self._vector_inputs(data, last.parameters)
        requested, targets = prior.learned, inputs.targets
        if requested is not None:
            targets = (
                requested
                if targets is None
                else np.where(has_target(requested)[:, None], requested, targets)
            )
        known, smoothing = prior._replace(learned=targets), self.model.smoothing
        found = em_round(inputs.em_input, last._replace(memory=memory), known, smoothing)
        learned = None
        if requested is not None and found.learned is not None:
            # Report only the regularizer's targets, and not those from the words' vectors.
            means, masses = found.learned
            learned = type(found.learned)(means + 0 * requested, masses * has_target(requested))
        parameters = found.parameters.replace(**inputs.others)
        return found._replace(parameters=parameters, memory=(inputs, found.memory), learned=learned)

    def postprocess(
        self, data: Corpus, before: Parameters | None, after: Round, prior: MStepPrior
    ) -> Parameters:
        return after.parameters.replace(**super().postprocess(data, before, after, prior))

    def describe(self, data: Corpus, answer: Round, names: Array | None) -> Description:
        found = super().describe(data, answer, names)
        block = cast(Block, block_with_side(data.rows))
        found.attributes["mean_vector"] = mean_vector(block.weights, block.side["raw_vectors"])
        return found
