"""Learning, storing and scoring models.

Columns become features (covariates), a learner fits them (learners), scikit-learn's estimator
becomes arrays (estimators, predictor, trees), and a Model scores and saves them (model, storage).
"""
