"""Operations on tensors that have no parameters: attention, resizing, pixels and precision."""
