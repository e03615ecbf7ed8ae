version: 2

models:
  - name: assignments
    description: One row for each enrolled user, with their covariates and score as they were then.
    data_tests:
      - mlstrat.one_arm_per_unit:
          arguments: {unit: user_id}
      - mlstrat.complete_blocks:
          arguments: {block_size: 4}
      - mlstrat.sample_ratio

  - name: results
    description: The users whose 28 days are over. A join that lost some of them would fail here.
    data_tests:
      - mlstrat.complete_blocks:
          arguments: {block_size: 4}

  - name: findings
    description: A failed check fails this test, and so stops the readouts that depend on it.
    columns:
      - name: status
        data_tests:
          - accepted_values:
              arguments: {values: [pass, warn, skipped]}
