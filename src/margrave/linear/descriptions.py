"""The parts of the docstrings that LinearSVC and LinearSVR share."""

SHARED = {
    "objective": """
        C : float, default=1.0
            The cost of the loss, against the penalty on the weights. A larger value fits the rows closer.
        tol : float, default=1e-4
            The fit ends when the objective is proved to be within this share of its least value.
        fit_intercept : bool, default=True
            Whether the outputs have a constant term.
        intercept_scaling : float, default=1.0
            The intercept is the weight of a column with this value, and is penalised as such. A larger value
            leaves it freer.
    """,
    "solver": """
        dual : "auto" or bool, default="auto"
            Accepted for scikit-learn's sake. The method is always chosen from the data.
        verbose : bool or int, default=0
            Whether to show a progress bar on standard error.
        random_state : int or RandomState, optional
            The seed of the order of the rows, and of any folds. The default is a fixed seed.
        max_iter : int, default=1000
            The most passes over the rows and Newton steps for each output, or -1 for no limit.
        max_time : float, optional
            The most seconds for a fit. At either limit, the fit warns and keeps the model so far.
        n_jobs : int, optional
            The number of threads, where -1 is every core and -2 is all but one. The default is every
            core, or this worker's share inside another pool. It never changes the result.
        warm_start : bool, default=False
            Whether to start from the last fit's solution if X has the same shape, as a search along ``C``
            can. The optimum is the same.
    """,
    "rows": """
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.
    """,
    "attributes": """
        n_iter_ : int
            The most iterations that any output took.
        objective_, optimality_gap_ : ndarray of shape (n_problems,)
            The objective of each problem that was solved, and the most by which it can exceed its least
            value, as a share.
        stop_reason_ : str
            How the fit ended: "optimal", "max_iter", "max_time", or "rounding" where float64 could not
            resolve ``tol``. A model from a LIBLINEAR file has "imported".
        fit_status_ : int
            1 if a limit cut the fit short, and otherwise 0.
        origin_ : object or None
            For a model from a LIBLINEAR file, the rules by which it answers as it did there.
        n_features_in_ : int
            The number of columns in X.
        feature_names_in_ : ndarray of shape (n_features_in_,)
            The names of the columns, if X was a data frame with text names.
    """,
}
