"""The files of a model or an adapter, in a folder or on the hub."""

import copy
import hashlib
import json
import math
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import huggingface_hub
import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from safetensors import safe_open
from transformers.utils import cached_file

from interp.errors import InterpError
from interp.model import adapters
from interp.model.known import find_model
from interp.model.load_checks import check_class, check_tensors, quantization

_SAFETENSORS = ("model.safetensors.index.json", "model.safetensors")
_WEIGHTS = (*_SAFETENSORS, "pytorch_model.bin.index.json", "pytorch_model.bin")
_DTYPES = {"F32": torch.float32, "BF16": torch.bfloat16, "F16": torch.float16}


class ModelFiles:
    """Nothing is read or downloaded until it is asked for."""

    def __init__(self, name: str | Path, revision: str | None = None, trusted: bool = False):
        self.name, self.revision, self.trusted = str(name), revision, trusted
        self.folder = Path(name) if Path(name).is_dir() else None
        self.options: dict[str, Any] = {"revision": revision, "trust_remote_code": trusted}

    @cached_property
    def base(self) -> "ModelFiles | None":
        """The model under an adapter."""
        if not (adapter := self.read_json("adapter_config.json")):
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
        return ModelFiles(find_model(name), adapter.get("revision"), self.trusted)

    @cached_property
    def config(self) -> Any:
        """The saved config. That of an adapter is its base model's, with any added tokens."""
        with self.explained():
            if self.base:
                if not (self.file("adapter_model.safetensors") or self.file("adapter_model.bin")):
                    raise InterpError(f"{self.name} has no adapter_model.safetensors.")
                config = copy.deepcopy(self.base.config)
                if vocabulary := adapters.saved_vocabulary(self.name, self.revision):
                    config.get_text_config().vocab_size = vocabulary
                return config
            try:
                config = transformers.AutoConfig.from_pretrained(self.name, **self.options)
            except StrictDataclassError:
                # Once TransformerLens is imported, a config may have 1 where it should have 1.0.
                import transformer_lens  # noqa: F401

                config = transformers.AutoConfig.from_pretrained(self.name, **self.options)
        check_class(self.name, config, self.trusted, self.file)
        quantization(self.name, config)
        return config

    @cached_property
    def generation_config(self) -> dict[str, Any]:
        saved = self.read_json("generation_config.json")
        return self.base.generation_config if self.base and not saved else saved

    @cached_property
    def dtype(self) -> torch.dtype:
        """The precision of the saved weights. A folder's files know it better than its config."""
        if self.base:
            return self.base.dtype
        for path in sorted(self.folder.glob("model*.safetensors") if self.folder else ())[:1]:
            with self.explained(), safe_open(path, "pt") as file:
                slices = map(file.get_slice, file.keys())
                largest = max(slices, key=lambda tensor: math.prod(tensor.get_shape()))
                if dtype := _DTYPES.get(largest.get_dtype()):
                    return dtype
        stated = self.config.dtype or self.config.get_text_config().dtype
        unstated = torch.bfloat16 if quantization(self.name, self.config) else torch.float32
        return stated if stated in _DTYPES.values() else unstated

    @cached_property
    def commit(self) -> str | None:
        """The hub commit that the revision stands for."""
        file = None if self.folder else self.file("adapter_config.json") or self.file("config.json")
        return file.parent.name if file else None

    @cached_property
    def identity(self) -> str:
        """A hash that changes when the weights do."""
        hashed = hashlib.sha256((self.commit or "").encode())
        if self.folder:
            paths = {*self.folder.glob("*.safetensors"), *self.folder.glob("*config.json")}
            # The .bin weights are loaded only where there are no safetensors.
            if not any(map(self.file, (*_SAFETENSORS, "adapter_model.safetensors"))):
                shards = self.read_json("pytorch_model.bin.index.json").get("weight_map", {})
                pickled = {"pytorch_model.bin", "adapter_model.bin", *shards.values()}
                paths.update(filter(None, map(self.file, pickled)))
            for path in sorted(paths):
                with path.open("rb") as file:
                    hashed.update(hashlib.file_digest(file, "sha256").digest())
        if self.base:
            hashed.update(self.base.identity.encode())
        return hashed.hexdigest()

    def read_model(self, loader: Any, **options: Any) -> Any:
        """The model as an Auto class loads it, or for an adapter the PEFT model, still unmerged."""
        # For pickled weights on the hub, transformers would ask a bot to open a pull request.
        with self.explained(), patch.dict(os.environ, DISABLE_SAFETENSORS_CONVERSION="1"):
            if self.base:
                base = self.base.read_model(loader, **options)
                base = adapters.merged(base, self.base.name) if self.base.base else base
                vocabulary = self.config.get_text_config().vocab_size
                return adapters.attach(base, self.name, self.revision, vocabulary)
            model, report = loader.from_pretrained(
                self.name,
                weights_only=True,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                **self.options | options,
            )
        for key, saved, wanted in sorted(report["mismatched_keys"]):
            raise InterpError(
                f"In {self.name}, {key} has the shape {list(saved)}, but its config asks for "
                f"{list(wanted)}."
            )
        multimodal = self.config.get_text_config() is not self.config
        check_tensors(self.name, report["missing_keys"], report["unexpected_keys"], multimodal)
        return model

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

    def read_json(self, name: str) -> dict[str, Any]:
        path = self.file(name)
        with self.explained():
            content = json.loads(path.read_bytes()) if path else {}
        if not isinstance(content, dict):
            raise InterpError(f"{path} must hold a JSON object.")
        return content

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
