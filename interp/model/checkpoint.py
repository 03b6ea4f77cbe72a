"""Finding a model, and all that can be known of it before its weights load."""

import copy
import hashlib
import json
import os
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from torch import nn
from transformers.utils import cached_file

from interp.errors import InterpError, import_extra
from interp.model.changes import settings
from interp.model.context import context_length
from interp.model.known import find_model, is_known
from interp.model.leftovers import torch_hooks
from interp.model.template import template_arguments
from interp.model.tokens import Tokenizer

_SAFETENSORS = ("model.safetensors", "model.safetensors.index.json", "adapter_model.safetensors")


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
        self.source = find_model(self.source)
        self.chat_template_args = template_arguments(self.chat_template_args)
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

    @property
    def in_memory(self) -> bool:
        return isinstance(self.source, nn.Module)

    @property
    def name(self) -> str:
        if self.in_memory:
            return self.source.config.name_or_path or type(self.source).__name__
        return str(self.source)

    @property
    def config(self) -> Any:
        """A config from which `AutoModelForCausalLM` can build the model."""
        saved, known = self.saved_config, transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        text = saved.get_text_config()
        own_code = "AutoModelForCausalLM" in getattr(saved, "auto_map", ())
        if own_code or type(saved) in known:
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
        from interp.model.tokenizer_files import load_tokenizer

        return load_tokenizer(self)

    @cached_property
    def commit(self) -> str | None:
        """The hub commit that the revision stands for."""
        if self.in_memory or self.folder:
            return None
        file = self.file("adapter_config.json") or self.file("config.json")
        return file.parent.name if file else None

    @cached_property
    def identity(self) -> str:
        """A hash that changes when the weights do."""
        digest = hashlib.sha256((self.commit or "").encode())
        if self.in_memory:
            digest.update(settings(self.source).encode())
            for tensor in self.source.state_dict().values():
                digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
            return digest.hexdigest()
        if self.folder:
            files = [*self.folder.glob("*.safetensors"), *self.folder.glob("*config.json")]
            for path in sorted([*files, *self._pickled_weights()]):
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        if self.base:
            digest.update(self.base.identity.encode())
        return digest.hexdigest()

    def forget_identity(self) -> None:
        """A model in memory has changed, so hash it again when its identity is next asked for."""
        vars(self).pop("identity", None)

    @property
    def training_step(self) -> int | None:
        label = self.revision or (self.folder.resolve().name if self.folder else "")
        match = re.fullmatch(r"(?:checkpoint-|step)(\d+)", label)
        return int(match[1]) if match else None

    def load(self, device: torch.device, dtype: torch.dtype, device_map: str | None = None) -> Any:
        """A transformers text model, with any adapter merged, that is ours to modify."""
        from interp.model.multimodal import text_model

        return text_model(self._load_whole(device, dtype, device_map)).eval().requires_grad_(False)

    def _load_whole(self, device: torch.device, dtype: torch.dtype, device_map: str | None) -> Any:
        if self.in_memory:
            model = share_weights(self.source)
            if hasattr(model, "merge_and_unload"):
                # Merging writes into the adapted weights, which are still the user's.
                for name, parameter in model.named_parameters():
                    if ".base_layer." in name:
                        parameter.data = parameter.data.clone()
                model = model.merge_and_unload()
            if not getattr(model, "hf_device_map", None):
                model.to(device)
            for parameter in model.parameters():
                if parameter.is_floating_point():
                    parameter.data = parameter.data.to(dtype)
        elif self.base:
            peft = import_extra("peft", "peft")
            if not (self.file("adapter_model.safetensors") or self.file("adapter_model.bin")):
                raise InterpError(f"{self.name} has no adapter_model.safetensors.")
            base = self.base._load_whole(device, dtype, device_map)
            with self.explained():
                adapted = peft.PeftModel.from_pretrained(base, self.name, revision=self.revision)
                model = adapted.merge_and_unload()
        else:
            loader = transformers.AutoModelForCausalLM
            if self.config is not self.saved_config:
                loader = transformers.AutoModelForImageTextToText
            # For pickled weights on the hub, transformers would ask a bot to open a pull request.
            with self.explained(), patch.dict(os.environ, DISABLE_SAFETENSORS_CONVERSION="1"):
                model, report = loader.from_pretrained(
                    self.name,
                    dtype=dtype,
                    device_map=device_map or device,
                    weights_only=True,
                    output_loading_info=True,
                    **self.hub_options,
                )
            if missing := sorted(report["missing_keys"]):
                raise InterpError(
                    f"{self.name} lacks {len(missing)} weights, such as {missing[0]}."
                )
        return model

    @cached_property
    def saved_config(self) -> Any:
        if self.in_memory:
            return self.source.config
        if self.base:
            return self.base.saved_config
        with self.explained():
            with suppress(StrictDataclassError):
                return transformers.AutoConfig.from_pretrained(self.name, **self.hub_options)
            # Once TransformerLens is imported, a config may have 1 where it should have 1.0.
            import transformer_lens  # noqa: F401

            return transformers.AutoConfig.from_pretrained(self.name, **self.hub_options)

    @property
    def hub_options(self) -> dict[str, Any]:
        return {"revision": self.revision, "trust_remote_code": self.trust_remote_code}

    @property
    def folder(self) -> Path | None:
        return Path(self.name) if not self.in_memory and Path(self.name).is_dir() else None

    def file(self, name: str) -> Path | None:
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        with self.explained():
            path = cached_file(
                self.name, name, revision=self.revision, _raise_exceptions_for_missing_entries=False
            )
        return Path(path) if path else None

    def _pickled_weights(self) -> list[Path]:
        """A folder's .bin weights, which are loaded only where it has no safetensors."""
        if any(map(self.file, _SAFETENSORS)):
            return []
        shards = self.read_json("pytorch_model.bin.index.json").get("weight_map", {}).values()
        found = map(self.file, {"pytorch_model.bin", "adapter_model.bin", *shards})
        return [path for path in found if path]

    def read_json(self, name: str) -> dict[str, Any]:
        path = self.file(name)
        with self.explained():
            content = json.loads(path.read_bytes()) if path else {}
        if not isinstance(content, dict):
            raise InterpError(f"{path} must hold a JSON object.")
        return content

    @cached_property
    def base(self) -> "Checkpoint | None":
        """The model under an adapter."""
        adapter = {} if self.in_memory else self.read_json("adapter_config.json")
        if not adapter:
            return None
        if not (name := adapter.get("base_model_name_or_path")):
            raise InterpError(
                f"The adapter {self.name} names no base model. "
                "Set base_model_name_or_path in its adapter_config.json."
            )
        return Checkpoint(name, adapter.get("revision"), trust_remote_code=self.trust_remote_code)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except pickle.UnpicklingError as error:
            # torch's own message advises loading without restriction.
            raise InterpError(
                f"Cannot load the model {self.name}: its .bin file is damaged, or holds more than "
                "tensors, and loading that could run code. Save the weights as safetensors."
            ) from error
        except Exception as error:  # Each library has its own ways to fail on a damaged file.
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
            absent = not self.folder and isinstance(error, OSError | ValueError)
            where = " (no such folder, and not to be had from the hub)" if absent else ""
            raise InterpError(f"Cannot load the model {self.name}{where}: {reason}") from error


def _brief(value: Any) -> str:
    return f"{value!r:.60}".partition("\n")[0].removesuffix("(")


def share_weights(model: nn.Module) -> Any:
    """A copy of the module tree that uses the same memory for its weights."""
    memo: dict[int, Any] = {id(buffer): buffer for buffer in model.buffers()}
    # A hook that is an object keeps its state where its user can change it.
    memo |= {id(hook): hook for _, hook in torch_hooks(model)}
    for parameter in model.parameters():
        # No gradient can pass through a weight that was made in inference mode.
        values = parameter.data.clone() if parameter.is_inference() else parameter.data
        plain = type(parameter) is nn.Parameter
        memo[id(parameter)] = nn.Parameter(values, False) if plain else parameter
    return copy.deepcopy(model, memo)
