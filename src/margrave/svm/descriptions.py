"""The parts of the docstrings that the SVM estimators and their searches share."""

PARAMETERS = {
    "kernel": """
        kernel : str or callable, default="rbf"
            One of "rbf", "linear", "poly", "sigmoid", "chi2", "intersection" and "precomputed". With
            "precomputed", X holds the kernel between its rows and the training rows. A function
            ``kernel(A, B)`` returns the matrix between two sets of rows, which may be of any type.
        degree : float, default=3
            The power of the "poly" kernel. A fraction needs X and ``coef0`` of at least 0.
    """,
    "gamma": """
        gamma : float or {"variance", "scale", "auto"}, default="variance"
            The scale inside the "rbf", "chi2", "poly" and "sigmoid" kernels. A larger value fits more
            detail. For "rbf", "variance" is 1 over the sum of the columns' weighted variances.
            "scale" and "auto" are scikit-learn's rules.
    """,
    "solver": """
        coef0 : float, default=0.0
            The constant term of the "poly" and "sigmoid" kernels.
        tol : float, default=1e-3
            The optimality gap at which a fit ends.
        shrinking : bool, default=True
            Whether to set aside rows that stay at a bound. They are always checked before the end.
        cache_size : float, optional
            The most megabytes to use for kernel values. The default is 2000, or half of the memory that
            this process may use if that is less.
        verbose : bool, default=False
            Whether to show a progress bar on standard error.
        max_iter : int, default=-1
            The most solver steps for each output, or -1 for no limit.
        max_time : float, optional
            The most seconds for a fit. At either limit, the fit warns and keeps the model so far.
        n_jobs : int, optional
            The number of threads, where -1 is every core and -2 is all but one. The default is every
            core, or this worker's share inside another pool. It never changes the result.
    """,
    "checkpoint": """
        checkpoint : str or path, optional
            A file in which the fit keeps its progress. After a crash, the same call resumes from it.
    """,
    "classifier": """
        probability : bool, default=False
            Whether to calibrate probabilities on five held-out folds, which takes about five times as
            long. ``predict`` and ``decision_function`` then follow the probabilities.
        class_weight : dict or "balanced", optional
            A multiplier for the row weights of each label. "balanced" gives every class the same total.
        decision_function_shape : {"ovr", "ovo"}, default="ovr"
            Whether three or more classes get a score for each class, or one for each pair.
        break_ties : bool, default=True
            Whether the summed scores settle a tied vote. If not, the first class wins, as in LIBSVM.
        random_state : int or RandomState, optional
            The seed of the folds for ``probability``. The default is a fixed seed.
    """,
    "rows": """
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows. With a precomputed kernel, each has a column for every training row.
    """,
    "sample_weight": """
        sample_weight : array-like of shape (n_samples,), optional
            Weights of at least 0. A weight of k counts as k copies of the row.
    """,
}

ATTRIBUTES = {
    "classes": """
        classes_ : ndarray of shape (n_classes,)
            The sorted labels. Assign an array of the same length to rename them.
    """,
    "classifier_attributes": """
        class_weight_ : ndarray of shape (n_classes,)
            The multiplier that each class's weights were given.
        probA_, probB_ : ndarray of shape (n_outputs,)
            Each pair's sigmoid, as LIBSVM states it. They are empty without ``probability``.
    """,
    "columns": """
        n_features_in_ : int
            The number of columns in X.
        feature_names_in_ : ndarray of shape (n_features_in_,)
            The names of the columns, if X was a data frame with text names.
    """,
    "attributes": """
        support_ : ndarray of shape (n_vectors,)
            The support vectors' row numbers in X. This and the other fitted arrays are read-only.
        support_vectors_ : ndarray or sparse matrix of shape (n_vectors, n_features)
            The support vectors.
        n_support_ : ndarray
            Their number. A classifier has an entry for each class.
        dual_coef_ : ndarray or sparse matrix of shape (max(n_classes - 1, 1), n_vectors)
            Their coefficients, with scikit-learn's layout and signs.
        intercept_ : ndarray of shape (n_outputs,)
            The constant terms. A classifier has an output for each pair of classes, and other models one.
        coef_ : ndarray or sparse matrix of shape (n_outputs, n_features)
            The weight of each column, if the kernel is "linear".
        gamma_ : float
            The value of ``gamma`` that the fit used.
        stop_reason_ : str
            How the fit ended: "optimal", "max_iter", "max_time", or "rounding" where float64 could not
            resolve ``tol``.
        fit_status_ : int
            1 if a limit cut the fit short, and otherwise 0.
        n_iter_, objective_, optimality_gap_ : number or ndarray of shape (n_outputs,)
            The solver's steps, the minimised dual objective and the final gap. A classifier has arrays.
        shape_fit_ : tuple of int
            The shape of X.
        machine_, calibration_, origin_ : object
            Internal, for Margrave's own exporters: the fitted form, the sigmoids of ``probability``, and
            the rules of the tool that an imported model came from. Their types may change in any release.
    """,
}

SEARCHES = {
    "grid": """
        param_grid : dict or list of dict, optional
            Lists of values to try, by parameter, as for ``GridSearchCV``. The default grid follows the
            scale of the data, and covers those of ``C``, ``gamma`` and ``epsilon`` that are None.
        cv : int, splitter or list of splits, optional
            The folds. The default is five unshuffled folds, stratified for classes, or fewer for few rows.
        scoring : str or callable, optional
            One metric's name, or a scorer. The default is accuracy for classes and R² for regression.
        C : float, optional
            A fixed cost of errors. By default it is searched.
    """,
    "nu": """
        nu : float, optional
            A value here or in the grid selects the ν form of the model.
    """,
    "searched_gamma": """
        gamma : float or {"variance", "scale", "auto"}, optional
            A fixed scale for the kernel, as for ``SVC``. By default it is searched.
    """,
    "results": """
        best_estimator_ : estimator
            The best candidate, fitted on all rows. Predictions come from it.
        best_params_ : dict
            Its parameters from the grid. Of several equally good candidates, the first wins.
        best_score_ : float
            Its mean score on the held-out folds.
        best_index_ : int
            Its position in ``cv_results_``.
        cv_results_ : dict of ndarray
            Every candidate's parameters, scores and times, laid out as by ``GridSearchCV``.
        n_splits_ : int
            The number of folds.
        n_iter_ : int or ndarray
            The solver's steps in the final fit.
    """,
}
