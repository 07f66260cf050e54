"""Whole matrices in one launch, under the workgroup strategy."""
