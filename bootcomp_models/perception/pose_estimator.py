"""Finds the pose of the one person in a photo."""

import torch
from PIL import Image
from transformers import VitPoseForPoseEstimation, VitPoseImageProcessor

from bootcomp_models.files.hub import Model, ModelLike
from bootcomp_models.perception.skeletons import Keypoints
from bootcomp_models.runtime.loading import Device, load_weights, pick_device

_LEAST_CONFIDENCE = 0.3


class PoseEstimator:
    """Any ViTPose model with COCO's keypoints. The person should fill most of the photo."""

    def __init__(self, model: ModelLike, device: Device = None) -> None:
        model = Model.of(model, "pose_estimator")
        self._network = load_weights(VitPoseForPoseEstimation, model, "", pick_device(device), torch.float32)
        with model.loading():
            self._processor = VitPoseImageProcessor.from_pretrained(model.locate())

    @torch.no_grad()
    def __call__(self, photo: Image.Image) -> Keypoints:
        boxes = [[[0, 0, *photo.size]]]
        pixels = self._processor([photo], boxes=boxes, return_tensors="pt").pixel_values.to(self._network.device)
        output = self._network(pixels, dataset_index=pixels.new_zeros(1, dtype=torch.long))  # ViTPose+'s COCO expert
        ((found,),) = self._processor.post_process_pose_estimation(output, boxes=boxes)
        sure = found["scores"] >= _LEAST_CONFIDENCE
        return [(x, y) if is_sure else None for (x, y), is_sure in zip(found["keypoints"].tolist(), sure, strict=True)]
