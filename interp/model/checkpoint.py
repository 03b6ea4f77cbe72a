"""Finding a model, and all that can be known of it before its weights load."""

import copy
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from interp.errors import InterpError, notify
from interp.model import adapters
from interp.model.changes import contents, digest
from interp.model.context import context_length
from interp.model.engine.footprint import parameter_count
from interp.model.files import ModelFiles
from interp.model.known import find_model, is_known
from interp.model.leftovers import torch_hooks
from interp.model.load_checks import DEQUANTIZERS, check_unquantized, quantization
from interp.model.multimodal import text_model
from interp.model.template import template_arguments
from interp.model.tokenizer_files import corrected_tokenizer, read_tokenizer
from interp.model.tokens import Tokenizer


@dataclass
class Checkpoint:
    """A hub name, a folder (a full model or a PEFT adapter), or a model object.

    `tokenizer_source` is a name, a folder or a tokenizer object. Without it the tokenizer is the
    model's own, else the one in the folder above (as Trainer leaves it), else the base model's.
    """

    source: Any
    revision: str | None = None
    tokenizer_source: Any = None
    chat: bool = True
    trust_remote_code: bool = False
    chat_template_args: Any = field(default_factory=dict)

    def __post_init__(self) -> None:
        # torch.compile's wrapper holds the model under this name.
        self.source = find_model(getattr(self.source, "_orig_mod", self.source))
        self.chat_template_args = template_arguments(self.chat_template_args)
        self.in_memory = isinstance(self.source, nn.Module)
        is_model = self.in_memory and hasattr(self.source, "generation_config")
        if not (is_model or (isinstance(self.source, str | Path) and str(self.source).strip())):
            raise InterpError(
                f"model = {_brief(self.source)}: give a name, a folder or a transformers model "
                "that generates text, such as AutoModelForCausalLM loads."
            )
        kinds = str | Path | transformers.PreTrainedTokenizerBase | None
        if not isinstance(self.tokenizer_source, kinds):
            raise InterpError(
                f"tokenizer = {_brief(self.tokenizer_source)}: give a name, a folder or a "
                "transformers tokenizer."
            )
        if not isinstance(self.revision, str | None):
            raise InterpError(f"revision = {_brief(self.revision)}: give it as a string.")
        if self.in_memory:
            self.name: str = self.source.config.name_or_path or type(self.source).__name__
            check_unquantized(self.name, self.source)
        else:
            self.name = str(self.source)
        self._files = ModelFiles(self.name, self.revision, self.trust_remote_code)

    @property
    def saved_config(self) -> Any:
        return self.source.config if self.in_memory else self._files.config

    @property
    def saved_dtype(self) -> torch.dtype:
        return self._files.dtype

    @property
    def config(self) -> Any:
        """A config from which `AutoModelForCausalLM` can build the model."""
        saved, known = self.saved_config, transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        text = saved.get_text_config()
        brings_code = "AutoModelForCausalLM" in getattr(saved, "auto_map", ())
        if brings_code or type(saved) in known:
            return saved
        if type(text) not in known and not self.in_memory:
            raise InterpError(
                f"{self.name} is a {saved.model_type} model, which transformers cannot run as a "
                "language model of text alone. Serve it, and use --server."
            )
        return text

    @property
    def context(self) -> int | None:
        return context_length(self.config)

    @property
    def needs_float32(self) -> str | None:
        """Why bfloat16 would change what the model writes, as the rest of a sentence about it."""
        if is_known(self.config):
            return (
                "is a known model, whose planted heads lose their place in bfloat16. "
                "Use float32 to see its habit."
            )
        if self.config.model_type == "gpt_neox":
            return (
                "is a GPT-NeoX model, such as Pythia. Their logits can pass 800, where bfloat16 "
                "counts in fours, so its text may be noise. Use float32."
            )
        return None

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """It ends a response at every end token that the tokenizer or any config names."""
        config, tokenizer = self.saved_config, self._find_tokenizer()
        holders = tokenizer, config, config.get_text_config()
        ends = [getattr(holder, "eos_token_id", None) for holder in holders]
        if self.in_memory:
            ends.append(self.source.generation_config.eos_token_id)
        else:
            ends.append(self._files.generation_config.get("eos_token_id"))
        flat = [token for end in ends for token in (end if isinstance(end, list) else [end])]
        end_ids = [token for token in flat if token is not None]
        return Tokenizer(tokenizer, end_ids, self.chat, self.chat_template_args)

    def _find_tokenizer(self) -> Any:
        given, files = self.tokenizer_source, self._files
        if isinstance(given, transformers.PreTrainedTokenizerBase):
            with files.explained():
                return corrected_tokenizer(given)
        places: list[Any]
        if given:
            places = [ModelFiles(find_model(given), trusted=self.trust_remote_code)]
        elif self.in_memory:
            places = [self.saved_config.name_or_path and ModelFiles(self.name)]
        else:
            above = files.folder and ModelFiles(files.folder.resolve().parent)
            places = [files, self.training_step is not None and above, files.base]
        for place in filter(None, places):
            if (tokenizer := read_tokenizer(place)) is not None:
                return tokenizer
        raise InterpError(
            f"Found no tokenizer for {given or self.name}. Name one with --tokenizer."
        )

    @property
    def commit(self) -> str | None:
        return None if self.in_memory else self._files.commit

    @cached_property
    def identity(self) -> str:
        """A hash that changes when the weights do."""
        return digest(self.source) if self.in_memory else self._files.identity

    def forget(self) -> None:
        """A model in memory has changed, so hash it again when its identity is next asked for."""
        vars(self).pop("identity", None)

    @property
    def training_step(self) -> int | None:
        folder = None if self.in_memory else self._files.folder
        label = self.revision or (folder.resolve().name if folder else "")
        match = re.fullmatch(r"(?:checkpoint-|step)(\d+)", label)
        return int(match[1]) if match else None

    def load(self, device: torch.device, dtype: torch.dtype, device_map: str | None = None) -> Any:
        """A transformers text model, with any adapter merged, that is ours to modify."""
        if self.in_memory:
            model = _cast(share_weights(self.source), dtype)
            if not getattr(model, "hf_device_map", None):
                model.to(device)
        else:
            model = self._read_model(device_map or device, dtype)
        for config in (model.config, model.config.get_text_config()):
            config.return_dict = True
        if hasattr(model, "get_base_model"):
            model = _cast(adapters.merged(model, self.name), dtype)
        return text_model(model).eval().requires_grad_(False)

    def _read_model(self, device_map: torch.device | str, dtype: torch.dtype) -> Any:
        loader: Any = transformers.AutoModelForCausalLM
        if self.config is not self.saved_config:
            loader = transformers.AutoModelForImageTextToText
        if not (method := quantization(self.name, self.saved_config)):
            return self._files.read_model(loader, dtype=dtype, device_map=device_map)
        size = parameter_count(self.config, self.trust_remote_code) * dtype.itemsize
        notify(
            f"{self.name} is quantized as {method}. It runs dequantized, in "
            f"{str(dtype).removeprefix('torch.')}, where its weights take {size / 1e9:.1f} GB."
        )
        plain = getattr(transformers, DEQUANTIZERS[method])(dequantize=True)
        options = {"dtype": dtype, "device_map": device_map, "quantization_config": plain}
        return _cast(self._files.read_model(loader, **options), dtype)


def _brief(value: Any) -> str:
    return f"{value!r:.60}".partition("\n")[0].removesuffix("(")


def _cast(model: Any, dtype: torch.dtype) -> Any:
    """Convert the parameters. Buffers, and what the architecture needs in float32, stay."""
    precise = getattr(model, "_keep_in_fp32_modules_strict", None) or ()
    for name, parameter in model.named_parameters():
        if parameter.dtype != torch.float32 or not any(part in name for part in precise):
            parameter.data = parameter.data.to(dtype)
    return model


def share_weights(model: nn.Module) -> Any:
    """A copy of the module tree that uses the same memory for its weights."""
    tensors = filter(torch.is_tensor, contents(model).values())
    memo: dict[int, Any] = {id(tensor): tensor.detach() for tensor in tensors}
    # A hook that is an object keeps its state where its user can change it.
    memo |= {id(hook): hook for _, hook in torch_hooks(model)}
    for parameter in model.parameters():
        # No gradient can pass through a weight that was made in inference mode.
        values = parameter.data.clone() if parameter.is_inference() else parameter.data
        memo[id(parameter)] = nn.Parameter(values, False)
    copied = copy.deepcopy(model, memo)
    for module in list(copied.modules()):
        # A part that torch.compile has wrapped would not run our hooks.
        for name, part in module.named_children():
            if "_orig_mod" in part._modules:
                setattr(module, name, part._orig_mod)
    return copied
