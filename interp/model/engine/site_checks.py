"""The check on loading that every site is what its name says. One that is not is lost.

It takes four passes over a few tokens. One is untouched, and one reads all sites. The last two give
each block the same input again and change its sites, so no block's test affects another's.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from interp.errors import InterpError
from interp.model.engine.anatomy import Anatomy
from interp.model.engine.outline import KINDS, PROJECTED, ROTATED
from interp.model.taps import Tap, Tapped, key_sites, layer_of, on_keys, residual_site

_TOKENS = 6
#: Each output of a block's parts, and the site that it is made from.
_MADE_FROM = {"hook_attn_out": "attn.hook_z", "hook_mlp_out": "mlp.hook_post"}
#: The position at which each kind is negated. No score depends on two of them.
_NEGATED_AT = {
    "attn.hook_v": 0,
    "attn.hook_q": 1,
    "attn.hook_rot_q": 2,
    "attn.hook_k": 3,
    "attn.hook_rot_k": 4,
}

Run = Callable[[Sequence[Tapped]], Any]
Activations = Mapping[str, Tensor]


def verify_sites(anatomy: Anatomy, run: Run, ids: Sequence[int]) -> None:
    """Move the sites that fail to the outline's `lost_sites`, and measure the others' scales."""
    check = _Check(anatomy, run, ids[:_TOKENS])
    # Sites of a kind tend to fail together, so they are neighbours when a failure is tracked down.
    read = check.read(sorted(anatomy.outline.sites, key=lambda site: KINDS.index(_kind(site))))
    for site, reason in anatomy.outline.lost_sites.items():
        if site.endswith(("resid_pre", "resid_post")):
            raise InterpError(
                f"{type(anatomy.model).__name__} cannot be studied, as its residual stream cannot "
                f"be read at {site}: {reason}."
            )
    check.negate({site: read[site] for site in anatomy.outline.sites})
    check.change({site: read[site] for site in anatomy.outline.sites})


class _Check:
    def __init__(self, anatomy: Anatomy, run: Run, ids: Sequence[int]):
        self.anatomy, self.outline, self.run, self.ids = anatomy, anatomy.outline, run, ids
        self.tolerance = 1e-3 if anatomy.dtype == torch.float32 else 0.05
        ((self.untouched, _),) = run([Tapped(ids, outputs=range(len(ids)))])

    def read(self, sites: Sequence[str]) -> dict[str, Tensor]:
        """The activations of those sites that fire once, with the shape that they should have."""
        if not (sites := [site for site in sites if site in self.outline.sites]):
            return {}
        try:
            seen, states = self._pass(sites, {})
            # Scores need eager attention, whose code can differ from that of the fused kernel.
            same = self._close(states, self.untouched, 5 * self.tolerance)
            fault = None if same else "reading it changes the model's output"
        except InterpError:
            fault = "the model's pass goes around it"
        except Exception as error:  # Any architecture may fail here in its own way.
            fault = f"reading it raised {type(error).__name__}: {str(error)[:100]}"
        if fault and len(sites) > 1:
            return self.read(sites[: len(sites) // 2]) | self.read(sites[len(sites) // 2 :])
        if fault:
            self.outline.lose(sites, fault)
            return {}
        for site, (activation, *again) in seen.items():
            if again:
                self.outline.lose([site], "its module runs more than once in a pass")
            elif not self._has_its_shape(site, activation.shape):
                self.outline.lose([site], f"it has the shape {list(activation.shape)}")
        return {site: activations[0] for site, activations in seen.items()}

    def negate(self, clean: Activations) -> None:
        """Negate some heads' queries, keys and values, which no norm over all heads passes on.

        The block's last input is negated too, and a true middle stream that is restored undoes it.
        """
        written = {site: clean[site].clone() for site in clean if "hook_resid_pre" in site}
        for stream in written.values():
            stream[-1] *= -1
        written |= {site: clean[site] for site in clean if site.endswith("hook_resid_mid")}
        signs = {site: torch.ones_like(clean[site]) for site in clean if _kind(site) in _NEGATED_AT}
        for site, sign in signs.items():
            sign[_NEGATED_AT[_kind(site)], ::2] = -1
        seen, _ = self._pass(list(clean), written, signs)
        for site, sign in signs.items():
            kind, layer, position = _kind(site), layer_of(site), _NEGATED_AT[_kind(site)]
            shown = f"blocks.{layer}.attn.hook_z" if kind[-1] == "v" else key_sites(layer)[0]
            if shown not in clean:
                self.outline.lose([site], f"it cannot be checked without {_kind(shown)}")
                continue
            # By head: a value's output, a query's row of scores, or a key's score for its query.
            columns = slice(0 if kind[-1] == "q" else position, position + 1)
            index = position if kind[-1] == "v" else (slice(None), position, columns)
            before, after = clean[shown][index], seen[shown][0][index]
            negated = (sign[position, :, 0] < 0).repeat_interleave(len(before) // sign.shape[1])
            moved = not torch.equal(after[negated], before[negated]) or not before[negated].any()
            if not (moved and self._close(after[~negated], before[~negated])):
                self.outline.lose([site], "changing a head there does not change that head alone")
        for site in (site for site in written if site.endswith("hook_resid_mid")):
            output = residual_site(layer_of(site))
            if not self._close(seen[output][0][-1], clean[output][-1]):
                self.outline.lose([site], "the block's output is not made from it alone")

    def change(self, clean: Activations) -> None:
        """Write to all sites in one pass, and lose those where that has the wrong effect."""
        written: dict[str, Tensor] = {}
        generator = torch.Generator().manual_seed(0)
        largest = min(torch.finfo(self.anatomy.dtype).max / 64, 1e30)
        for site, activation in clean.items():
            kind, block = _kind(site), f"blocks.{layer_of(site)}."
            if kind == "hook_resid_pre":
                written[site] = activation
            elif kind == "attn.hook_pattern":
                written[site] = _half_silenced(activation, layer_of(site), axis=0)
            elif kind in _MADE_FROM.values():
                written[site] = torch.zeros_like(activation)
            elif kind in _MADE_FROM:
                # Noise as large as the stream stands out from its rounding in any precision.
                size = clean[block + "hook_resid_post"].float().square().mean(-1, True).sqrt()
                noise = torch.randn(activation.shape, generator=generator).to(size.device)
                written[site] = activation + (noise * size.clamp(1e-3, largest)).to(activation)
        seen, _ = self._pass(list(clean), written)
        changed = {site: activation for site, (activation,) in seen.items()}
        for layer in range(self.anatomy.layers):
            self._check_pattern(layer, clean, changed)
            self._check_outputs(f"blocks.{layer}.", clean, written, changed)

    def _check_pattern(self, layer: int, clean: Activations, changed: Activations) -> None:
        """A head that attends to nothing has no output, and the other heads keep theirs."""
        z, (_, pattern) = f"blocks.{layer}.attn.hook_z", key_sites(layer)
        if z not in clean or pattern not in clean:
            return
        if self._close(changed[z], _half_silenced(clean[z], layer, axis=1)):
            return
        if torch.equal(changed[z], clean[z]):
            self.outline.lose([pattern], "changing it does not change the heads' output")
        else:
            self.outline.lose([z], "it is not each head's own output")

    def _check_outputs(
        self, block: str, clean: Activations, written: Activations, changed: Activations
    ) -> None:
        """The stream gains what is written as attention's and the MLP's output, times a scale."""
        if not (outputs := [block + kind for kind in _MADE_FROM if block + kind in clean]):
            return
        # Where the block has another part, such as a recurrence, only the change can be predicted.
        whole = len(outputs) == len(_MADE_FROM)
        before = clean[block + ("hook_resid_pre" if whole else "hook_resid_post")].float()
        terms = [written[site].float() - (0 if whole else clean[site].float()) for site in outputs]
        # The first block on a card gets its input from the card before.
        gained = changed[block + "hook_resid_post"].float() - before.to(terms[0].device)
        # Each position counts alike, though the first one's stream can be far larger.
        sizes = sum(term.norm(dim=-1, keepdim=True) for term in terms)
        columns = torch.stack([(term / sizes).flatten() for term in terms], 1).cpu().double()
        target = (gained / sizes).flatten().cpu().double()
        if not (columns.isfinite().all() and target.isfinite().all()):
            self.outline.lose(outputs, "changing it made the block's output overflow")
            return
        scales = torch.linalg.lstsq(columns, target[:, None], driver="gelsd").solution[:, 0]
        if not self._close(columns @ scales, target) or scales.abs().min() < 1e-3:
            reason = "the block's output is not its input plus those of its attention and MLP"
            self.outline.lose(outputs, reason)
            return
        for site, scale in zip(outputs, scales.tolist(), strict=True):
            if abs(scale - 1) > self.tolerance / 5:
                self.outline.sites[site] = replace(self.outline.sites[site], scale=scale)
            # With its source zeroed, an output is a bias at most.
            source, bias = block + _MADE_FROM[_kind(site)], changed[site][:1].expand_as(gained)
            if source in self.outline.sites and not self._close(changed[site], bias):
                self.outline.lose([source], f"{_kind(site)} is not made from it alone")

    def _pass(
        self, sites: Sequence[str], written: Activations, signs: Activations | None = None
    ) -> tuple[dict[str, list[Tensor]], Float[Tensor, "pos d_model"]]:
        """What reaches each site before it is written, and the final states."""
        seen, outputs = defaultdict(list), defaultdict(list)

        def keep_output(site: str, block: Any, args: Any, output: Any) -> None:
            stream = output[0] if isinstance(output, tuple | list) else output
            outputs[site].append(stream[0].clone())

        def visit(site: str, activation: Float[Tensor, "..."], rows: slice) -> Tensor:
            seen[site].append(activation.clone())
            return written.get(site, activation) * (signs or {}).get(site, 1)

        positions = range(len(self.ids))
        tap = Tap(sites, positions, visit, writes=True)
        with ExitStack() as stack:
            # A user's own hook on a block, as for steering, is no part of what the block adds.
            for layer, block in enumerate(self.outline.blocks):
                keep = partial(keep_output, residual_site(layer))
                stack.enter_context(block.register_forward_hook(keep, prepend=True))
            ((states, _),) = self.run([Tapped(self.ids, [tap], positions)])
        return {site: outputs.get(site, seen[site]) for site in sites}, states

    def _has_its_shape(self, site: str, shape: torch.Size) -> bool:
        length, heads = len(self.ids), self.anatomy.heads
        if on_keys(site):
            return shape == (heads, length, length)
        if site.endswith(("hook_z", "_q")):
            return shape[:-1] == (length, heads)
        if site.endswith(PROJECTED + ROTATED):
            return shape[0] == length and shape[1] > 0 and heads % shape[1] == 0
        width = shape[-1] if site.endswith("mlp.hook_post") else self.anatomy.d_model
        return shape == (length, width)

    def _close(self, actual: Tensor, expected: Tensor, tolerance: float = 0) -> bool:
        actual, expected = actual.cpu().double(), expected.cpu().double()
        return bool((actual - expected).norm() <= (tolerance or self.tolerance) * expected.norm())


def _kind(site: str) -> str:
    return site.split(".", 2)[2]


def _half_silenced(activation: Tensor, layer: int, axis: int) -> Tensor:
    """Every other head is zero. Neighbouring layers differ, so that a mix-up of layers shows."""
    silenced = activation.clone()
    silenced.movedim(axis, 0)[layer % 2 :: 2] = 0
    return silenced
