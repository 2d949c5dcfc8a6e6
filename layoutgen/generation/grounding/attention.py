"""Apply masks in an attention layer, independently of its diffusers processor."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from layoutgen.errors import LayoutError
from layoutgen.generation.grounding.masks import FactoredMask

MAX_BIAS_ELEMENTS = 2**25  # 64 MiB in half precision; a 1024 x 1024 image needs one chunk
BIAS_ALIGNMENT = 16  # fused kernels copy a bias whose row stride is not a multiple of this


def to_bias(mask: Tensor, like: Tensor) -> Tensor:
    """Convert a boolean `mask` to an additive one, with the dtype and device of `like`."""
    return torch.where(mask.to(like.device), 0.0, like.new_full((), -torch.inf))


class MaskedAttention:
    """Compute attention for one batch row, expanding its mask for a chunk of queries at a time."""

    def __init__(self, mask: FactoredMask, like: Tensor) -> None:
        self.is_unmasked = bool(mask.rows.all())
        self.bias_rows = to_bias(pad(mask.rows, (0, -mask.rows.shape[1] % BIAS_ALIGNMENT)), like)
        self.query_classes = mask.query_classes.to(like.device)

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None, **options: Any
    ) -> Tensor:
        """Attend from the last `query.shape[2]` tokens of the sequence to all of it."""
        if self.is_unmasked:
            return scaled_dot_product_attention(query, key, value, attn_mask, **options)
        query_count, key_count = query.shape[2], key.shape[2]
        query_classes, chunk_size = (
            self.query_classes[-query_count:],
            MAX_BIAS_ELEMENTS // key_count,
        )
        outputs = []
        for start in range(0, query_count, chunk_size):
            chunk = slice(start, start + chunk_size)
            is_uniform = len(self.bias_rows) == 1
            bias = (
                self.bias_rows
                if is_uniform
                else self.bias_rows.index_select(0, query_classes[chunk])
            )
            bias = bias[None, None, :, :key_count]
            if attn_mask is not None:
                existing = attn_mask[..., chunk, :] if attn_mask.shape[-2] > 1 else attn_mask
                bias = bias + (
                    existing if existing.is_floating_point() else to_bias(existing, bias)
                )
            outputs.append(
                scaled_dot_product_attention(query[:, :, chunk], key, value, bias, **options)
            )
        return _concatenate(outputs, 2)


# From the keys of an attention call to one function for each batch row, or none for no mask.
AttentionFactory = Callable[[Tensor], list[MaskedAttention]]


class _AttentionInterceptor(TorchFunctionMode):
    """Intercept PyTorch's attention, since some processors ignore or reject a mask."""

    def __init__(self, get_attentions: AttentionFactory) -> None:
        super().__init__()
        self.get_attentions, self.was_called, self.row_offset = get_attentions, False, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is scaled_dot_product_attention:
            return self._compute_attention(*args, **kwargs or {})
        return func(*args, **kwargs or {})

    def _compute_attention(
        self, query: Tensor, key: Tensor, value: Tensor, attn_mask: Any = None, **options: Any
    ) -> Tensor:
        self.was_called = True
        is_ip_adapter = key.shape[2] < query.shape[2]  # its keys are not part of the sequence
        attentions = [] if is_ip_adapter else self.get_attentions(key)
        if all(attention.is_unmasked for attention in attentions):
            return scaled_dot_product_attention(query, key, value, attn_mask, **options)
        # A PAG processor splits the batch over two calls.
        start, self.row_offset = self.row_offset, (self.row_offset + len(query)) % len(attentions)
        outputs = []
        for index, attention in enumerate(attentions[start : start + len(query)]):
            row = slice(index, index + 1)
            is_batched = attn_mask is not None and attn_mask.ndim == 4 and len(attn_mask) > 1
            row_mask = attn_mask[row] if is_batched else attn_mask
            outputs.append(attention(query[row], key[row], value[row], row_mask, **options))
        return _concatenate(outputs, 0)


def inject_cross_attention_bias(
    layer: nn.Module, get_bias: Callable[[Tensor], Tensor]
) -> AbstractContextManager[Any]:
    """Pass `get_bias(hidden_states)` to a UNet's cross-attention; all its processors accept it."""

    def add_bias(_: Any, args: tuple[Tensor, ...], kwargs: dict[str, Any]) -> Any:
        return args, kwargs | {"attention_mask": get_bias(args[0])}

    return layer.register_forward_pre_hook(add_bias, with_kwargs=True)


@contextmanager
def inject_attention_bias(layer: nn.Module, get_attentions: AttentionFactory) -> Iterator[None]:
    """Replace the attention function in a transformer's `layer` by `get_attentions(key)`."""
    interceptor = _AttentionInterceptor(get_attentions)
    with ExitStack() as active_mode:

        def enter_mode(*_: Any) -> None:
            interceptor.was_called = False
            active_mode.enter_context(interceptor)

        def exit_mode(*_: Any) -> None:
            active_mode.close()
            if not interceptor.was_called:
                raise LayoutError(
                    "the pipeline's attention backend accepts no mask, so it would ignore the "
                    'boxes: call set_attention_backend("native") on its transformer'
                )

        with layer.register_forward_pre_hook(enter_mode), layer.register_forward_hook(exit_mode):
            yield


def _concatenate(tensors: list[Tensor], dim: int) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, dim)
