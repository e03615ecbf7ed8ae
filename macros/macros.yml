version: 2

macros:
  - name: unit_table
    description: >
      One row for each unit, with its columns and the totals of its events before and after a
      cut-off. A unit without events has zeros.
    arguments:
      - {name: units, type: relation, description: One row for each unit.}
      - {name: events, type: relation, description: One row for each event.}
      - {name: unit, type: column, description: "The unit's id, in both tables."}
      - {name: time, type: column, description: The date or timestamp of an event.}
      - {name: values, type: "list[column]", description: Columns of the events to sum.}
      - {name: as_of, type: string, description: "The cut-off: a date, a timestamp or a column of the units."}
      - {name: lookback, type: "optional[int]", description: "Days strictly before as_of, which give the columns that end in _pre."}
      - {name: horizon, type: "optional[int]", description: "Days starting at as_of, which give the outcomes."}
      - {name: through, type: "optional[string]", description: "Units whose horizon ends after this moment are left out. Default: now."}
      - {name: prefix, type: string, description: Goes before the name of each added column.}

  - name: enroll
    description: >
      A whole model: the assignments, to which each run appends the cohort's new units as a wave,
      with score, block, arm, probability, wave and assigned_at. It makes the model incremental
      and immune to --full-refresh, so nobody who is enrolled ever moves.
    arguments: &design
      - {name: cohort, type: relation, description: One row for each unit.}
      - &unit {name: unit, type: column, description: The unit's id.}
      - {name: seed, type: any, description: "Text or an integer, such as the experiment's name. Required."}
      - {name: score, type: "optional[column]", description: "The column to rank on, or none for no ranking. Default: score."}
      - &arms {name: arms, type: any, description: "A list of names, or a mapping of names to whole-number weights. Default: control and treatment."}
      - &weights {name: weights, type: "optional[list[int]]", description: One whole number for each arm in a list. They are equal by default.}
      - {name: block_size, type: "optional[int]", description: "Units in a block. Default: the fewest that give each arm two."}
      - {name: n_blocks, type: "optional[int]", description: Cut this many quantile strata instead.}
      - {name: within, type: "list[column]", description: Columns whose groups are blocked separately.}
      - &cluster {name: cluster, type: "optional[column]", description: "The cluster's id, where whole clusters are randomized."}
      - {name: bins, type: "optional[dict]", description: "A mapping of numeric columns to numbers of quantile bins, which are blocked separately like the groups of within."}
      - {name: match, type: "list[column]", description: "Columns to match on. Matching needs Python, so dbt refuses it."}
      - {name: blocking, type: string, description: "auto or rank. The other methods need Python."}

  - name: assign
    description: >
      The cohort with score, block, arm and probability. Use enroll unless the cohort is frozen:
      the model must be a table, and a rebuild that would move or lose a unit fails.
    arguments: *design

  - name: analyze
    description: The effect of each arm on each metric against the control, with its interval, p-value and lift.
    arguments:
      - &data {name: data, type: relation, description: "One row for each assigned unit, with its outcomes."}
      - *unit
      - &metrics {name: metrics, type: "list[column]", description: The outcomes.}
      - &arm {name: arm, type: column, description: "The unit's arm. Default: arm."}
      - &control {name: control, type: any, description: "The control arm's label. Default: control."}
      - &block {name: block, type: "optional[column]", description: "The unit's block, or none for an unblocked experiment. Default: block."}
      - &score {name: score, type: "optional[column]", description: "The score that units were ranked on, to adjust for."}
      - &covariates {name: covariates, type: any, description: "Numeric columns measured before assignment: a list, or a mapping from metric to list."}
      - {name: method, type: string, description: "difference, cuped, lin or auto, which is cuped when there is something to adjust for."}
      - *cluster
      - &missing {name: missing, type: string, description: "What a NULL outcome means. It is an error by default; zero counts it as 0, and attrition as not observed."}
      - {name: estimand, type: string, description: "population (the default) or sample."}
      - &alpha {name: alpha, type: float, description: "One minus the intervals' level. Default: 0.05."}
      - &seed {name: seed, type: any, description: "Text or an integer, for whatever is drawn at random. Default: 0."}
      - &ratios {name: ratios, type: any, description: "A mapping from each ratio metric's name to its numerator and denominator."}
      - &cap {name: cap, type: "optional[float]", description: "Cap each metric at this quantile of all the arms together, such as 0.99."}
      - {name: exposed, type: "optional[column]", description: "True for units that reached the feature, in any arm. Adds rows for them."}
      - {name: received, type: "optional[column]", description: "True for units that took the treatment. Adds the complier effect."}
      - {name: by, type: "list[column]", description: "Columns known before assignment. Adds rows for each of their values."}
      - {name: score_quantiles, type: "optional[int]", description: Adds rows for this many quantiles of the score.}
      - {name: correction, type: "optional[string]", description: "holm or benjamini_hochberg. Adds p_adjusted."}
      - {name: anytime, type: bool, description: "Intervals and p-values that hold however often they are read. Default: false."}
      - {name: planned_units, type: "optional[int]", description: "The size at which anytime intervals are tightest. Default: 1,000."}
      - {name: learner, type: "optional[string]", description: For the methods that need Python.}

  - name: randomization_test
    description: Fisher's test of no effect for each arm and metric, with the interval for a constant effect.
    arguments:
      - *data
      - *unit
      - *metrics
      - *arm
      - *control
      - *block
      - *score
      - *covariates
      - *cluster
      - *missing
      - {name: statistic, type: string, description: "studentized (the default) or difference."}
      - {name: alternative, type: string, description: "two-sided (the default), greater or less."}
      - {name: draws, type: int, description: "Random assignments to draw, unless all can be enumerated. Default: 9999."}
      - *alpha
      - *seed
      - *ratios
      - *cap
      - {name: correction, type: "optional[string]", description: "holm, benjamini_hochberg or westfall_young. Adds p_adjusted."}

  - name: fit
    description: >
      A whole table model that fits and stores a model of the outcome. It needs DuckDB and the
      plugin mlstrat_sql.dbt_plugin.
    arguments:
      - {name: pretest, type: relation, description: "One row for each unit, with covariates and the outcome that followed."}
      - *unit
      - {name: outcome, type: column, description: The column to predict.}
      - {name: covariates, type: "optional[list[column]]", description: "Default: all other columns."}
      - {name: learner, type: string, description: "auto (the default), forest, boosting, lasso, ridge, elastic_net or ols."}
      - *seed
      - {name: degree, type: int, description: "2 adds squares and products of the covariates to a linear learner. Default: 1."}

  - name: predict
    description: The cohort with its score. It needs DuckDB and the plugin mlstrat_sql.dbt_plugin.
    arguments:
      - {name: cohort, type: relation, description: Rows with the model's covariates.}
      - {name: fitted, type: any, description: "The ref of a model that calls fit, or the name of a stored model."}

  - name: test_one_arm_per_unit
    description: Fails for each unit without exactly one row and arm, and each cluster in more than one arm.
    arguments:
      - &model {name: model, type: relation, description: The tested table. dbt supplies it.}
      - *unit
      - *arm
      - *cluster

  - name: test_complete_blocks
    description: Fails for each arm that is missing from a block or, given block_size, short of its share.
    arguments:
      - *model
      - *arms
      - *weights
      - {name: block_size, type: "optional[int]", description: The smallest block that the design makes.}
      - *arm
      - {name: block, type: column, description: "The unit's block. Default: block."}
      - *cluster

  - name: test_sample_ratio
    description: >
      Fails when Pearson's chi-square test rejects the planned shares, and for an arm that has no
      units or was not planned. A cluster counts once.
    arguments:
      - *model
      - *arms
      - *weights
      - {name: alpha, type: float, description: "Fail below this p-value. Default: 0.001."}
      - *arm
      - *cluster
