"""The models that look at photos: parser, pose estimator, scorers, classifier and captioner."""
