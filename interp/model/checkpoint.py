"""Finding a model, and all that can be known of it before its weights load."""

import copy
import hashlib
import json
import math
import os
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import huggingface_hub
import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from safetensors import safe_open
from torch import nn
from transformers.utils import cached_file

from interp.errors import InterpError
from interp.model import adapters
from interp.model.changes import contents, digest
from interp.model.context import context_length
from interp.model.engine.footprint import parameter_count
from interp.model.known import find_model, is_known
from interp.model.leftovers import torch_hooks
from interp.model.load_checks import check_class, check_tensors
from interp.model.quantization import check_unquantized, dequantizing, saved_method
from interp.model.template import template_arguments
from interp.model.tokens import Tokenizer

_WEIGHTS = (
    *("model.safetensors.index.json", "pytorch_model.bin.index.json"),
    *("model.safetensors", "pytorch_model.bin"),
)
_DTYPES = {"F32": torch.float32, "BF16": torch.bfloat16, "F16": torch.float16}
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
        self.name: str = (
            (self.source.config.name_or_path or type(self.source).__name__)
            if self.in_memory
            else str(self.source)
        )
        self.folder = Path(self.name) if not self.in_memory and Path(self.name).is_dir() else None
        self.hub_options: dict[str, Any] = {"revision": self.revision}
        self.hub_options["trust_remote_code"] = self.trust_remote_code
        if self.in_memory:
            check_unquantized(self.name, self.source)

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
        if self.in_memory:
            return digest(self.source)
        hashed = hashlib.sha256((self.commit or "").encode())
        if self.folder:
            files = [*self.folder.glob("*.safetensors"), *self.folder.glob("*config.json")]
            for path in sorted([*files, *self._pickled_weights()]):
                with path.open("rb") as file:
                    hashed.update(hashlib.file_digest(file, "sha256").digest())
        if self.base:
            hashed.update(self.base.identity.encode())
        return hashed.hexdigest()

    def forget(self) -> None:
        """A model in memory has changed, so read its identity and its config again."""
        for name in ("identity", "saved_config"):
            vars(self).pop(name, None)

    @property
    def training_step(self) -> int | None:
        label = self.revision or (self.folder.resolve().name if self.folder else "")
        match = re.fullmatch(r"(?:checkpoint-|step)(\d+)", label)
        return int(match[1]) if match else None

    def load(self, device: torch.device, dtype: torch.dtype, device_map: str | None = None) -> Any:
        """A transformers text model, with any adapter merged, that is ours to modify."""
        from interp.model.multimodal import text_model

        model = self._load_whole(device, dtype, device_map)
        return text_model(model).eval().requires_grad_(False)

    def _load_whole(self, device: torch.device, dtype: torch.dtype, device_map: str | None) -> Any:
        if self.in_memory:
            model = _cast(share_weights(self.source), dtype)
            if not getattr(model, "hf_device_map", None):
                model.to(device)
        elif self.base:
            base = self.base._load_whole(device, dtype, device_map)
            with self.explained():
                vocabulary = self.config.get_text_config().vocab_size
                model = adapters.attach(base, self.name, self.revision, vocabulary)
        else:
            model = self._read_weights(device_map or device, dtype)
        for config in (model.config, model.config.get_text_config()):
            config.return_dict = True
        if self.base or hasattr(model, "get_base_model"):
            model = _cast(adapters.merged(model, self.name), dtype)
        return model

    def _read_weights(self, device_map: torch.device | str, dtype: torch.dtype) -> Any:
        loader, options = transformers.AutoModelForCausalLM, dict(self.hub_options)
        if self.config is not self.saved_config:
            loader = transformers.AutoModelForImageTextToText
        if method := saved_method(self.name, self.saved_config):
            count = parameter_count(self.config, self.trust_remote_code)
            options["quantization_config"] = dequantizing(self.name, method, count, dtype)
        # For pickled weights on the hub, transformers would ask a bot to open a pull request.
        with self.explained(), patch.dict(os.environ, DISABLE_SAFETENSORS_CONVERSION="1"):
            model, report = loader.from_pretrained(
                self.name,
                dtype=dtype,
                device_map=device_map,
                weights_only=True,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                **options,
            )
        for key, saved, wanted in sorted(report["mismatched_keys"]):
            raise InterpError(
                f"In {self.name}, {key} has the shape {list(saved)}, but its config asks for "
                f"{list(wanted)}."
            )
        multimodal = self.saved_config.get_text_config() is not self.saved_config
        check_tensors(self.name, report["missing_keys"], report["unexpected_keys"], multimodal)
        return _cast(model, dtype) if method else model

    @cached_property
    def saved_dtype(self) -> torch.dtype:
        """The precision of the saved weights. A folder's files know it better than its config."""
        if self.base:
            return self.base.saved_dtype
        for path in sorted(self.folder.glob("model*.safetensors") if self.folder else ())[:1]:
            with self.explained(), safe_open(path, "pt") as file:
                slices = map(file.get_slice, file.keys())
                largest = max(slices, key=lambda tensor: math.prod(tensor.get_shape()))
                if dtype := _DTYPES.get(largest.get_dtype()):
                    return dtype
        stated = self.saved_config.dtype or self.config.get_text_config().dtype
        unstated = torch.bfloat16 if saved_method(self.name, self.saved_config) else torch.float32
        return stated if stated in _DTYPES.values() else unstated

    @cached_property
    def saved_config(self) -> Any:
        if self.in_memory:
            return self.source.config
        if self.base:
            if not (self.file("adapter_model.safetensors") or self.file("adapter_model.bin")):
                raise InterpError(f"{self.name} has no adapter_model.safetensors.")
            config = copy.deepcopy(self.base.saved_config)
            with self.explained():
                if vocabulary := adapters.saved_vocabulary(self.name, self.revision):
                    config.get_text_config().vocab_size = vocabulary
            return config
        with self.explained():
            try:
                config = transformers.AutoConfig.from_pretrained(self.name, **self.hub_options)
            except StrictDataclassError:
                # Once TransformerLens is imported, a config may have 1 where it should have 1.0.
                import transformer_lens  # noqa: F401

                config = transformers.AutoConfig.from_pretrained(self.name, **self.hub_options)
        check_class(self.name, config, self.trust_remote_code, self.file)
        saved_method(self.name, config)
        return config

    def file(self, name: str) -> Path | None:
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        with self.explained():
            path = cached_file(
                self.name, name, revision=self.revision, _raise_exceptions_for_missing_entries=False
            )
        if name == "generation_config.json" and not path:
            self._confirm_absent(name)
        return Path(path) if path else None

    def _confirm_absent(self, name: str) -> None:
        """To transformers, an outage of the hub looks like a file that does not exist."""
        noted = huggingface_hub.try_to_load_from_cache(self.name, name, revision=self.revision)
        if noted or huggingface_hub.is_offline_mode():
            return
        try:
            huggingface_hub.hf_hub_download(self.name, name, revision=self.revision)
        except OSError as error:
            # A mirror's bare 404 comes wrapped in the same error as an outage.
            answers = (getattr(cause, "response", None) for cause in (error, error.__cause__))
            if any(getattr(answer, "status_code", None) == 404 for answer in answers):
                return
        raise InterpError(
            f"The hub did not deliver the {name} of {self.name}, which names its end tokens. Try "
            "again, or set HF_HUB_OFFLINE=1 if you know that it has none."
        )

    def _pickled_weights(self) -> list[Path]:
        """A folder's .bin weights, which are loaded only where it has no safetensors."""
        if any(map(self.file, _SAFETENSORS)):
            return []
        shards = self.read_json("pytorch_model.bin.index.json").get("weight_map", {}).values()
        paths = map(self.file, {"pytorch_model.bin", "adapter_model.bin", *shards})
        return [path for path in paths if path]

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
        if self.file("config.json") and (weights := next(filter(self.file, _WEIGHTS), None)):
            raise InterpError(
                f"{self.name} holds both {weights} and an adapter, and nothing says whether those "
                "weights already include it. Move one of the two to a folder of its own, or load "
                "the model that you mean and give interp the object."
            )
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
        except InterpError:
            raise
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
