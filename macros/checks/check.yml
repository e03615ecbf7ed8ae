version: 2

macros:
  - name: check
    description: >
      What is wrong with an experiment, if anything: a row for each finding, whose status is pass,
      warn, fail or skipped. It works on assignments alone, before there are outcomes.
    arguments:
      - {name: data, type: relation, description: "One row for each assigned unit, with or without its outcomes."}
      - {name: unit, type: column, description: The unit's id.}
      - {name: metrics, type: "list[column]", description: "The outcomes, if there are any yet."}
      - {name: arm, type: column, description: "The unit's arm. Default: arm."}
      - {name: control, type: any, description: "The control arm's label. Default: control."}
      - {name: block, type: "optional[column]", description: "The unit's block, or none for an unblocked experiment. Default: block."}
      - {name: score, type: "optional[column]", description: The score that units were ranked on.}
      - {name: covariates, type: any, description: "Columns of any type that treatment should not change."}
      - {name: cluster, type: "optional[column]", description: "The cluster's id, where whole clusters were randomized."}
      - {name: missing, type: string, description: "What a NULL outcome means: error (the default), zero or attrition."}
      - {name: arms, type: any, description: "The planned arms: a list, or a mapping of names to weights. Default: those in the table."}
      - {name: weights, type: "optional[list[int]]", description: "One whole number for each arm. Default: the column probability, or else equal shares."}
      - {name: alpha, type: float, description: "The chance that a check fails a healthy experiment. Default: 0.001."}
