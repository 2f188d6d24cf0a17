"""Describes photos with a vision-language model, for the prompt in Eq. 4."""

from collections.abc import Sequence

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.runtime.loading import Device, load_weights, pick_device

_MOST_TOKENS = 60  # a long sentence


class Captioner:
    """Any transformers image-to-text model with a chat template. Decoding is greedy, so a photo has one caption."""

    def __init__(self, model: ModelLike, instruction: str, device: Device = None) -> None:
        model, device = Model.of(model, "captioner"), pick_device(device)
        dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
        self._network = load_weights(AutoModelForImageTextToText, model, "", device, dtype)
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": instruction}]}
        with model.loading():
            self._processor = AutoProcessor.from_pretrained(model.locate(), padding_side="left")
            self._prompt = self._processor.apply_chat_template([turn], add_generation_prompt=True)
        if hasattr(self._processor.image_processor, "do_image_splitting"):
            # Tiles are for reading documents. They cost 13 times as much and add nothing to a sentence about clothes.
            self._processor.image_processor.do_image_splitting = False

    @torch.no_grad()
    def __call__(self, photos: Sequence[Image.Image]) -> list[str]:
        inputs = self._processor(
            text=[self._prompt] * len(photos), images=[[photo] for photo in photos], padding=True, return_tensors="pt"
        ).to(self._network.device, self._network.dtype)
        tokens = self._network.generate(**inputs, do_sample=False, max_new_tokens=_MOST_TOKENS)
        answers = self._processor.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return [" ".join(answer.split()) for answer in answers]
