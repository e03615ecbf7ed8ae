shop:
  target: duckdb
  outputs:
    duckdb:
      type: duckdb
      path: shop.duckdb
      schema: checkout
      threads: 2
      plugins:
        - module: mlstrat_sql.dbt_plugin
    postgres:
      type: postgres
      host: "{{ env_var('PGHOST', '127.0.0.1') }}"
      port: "{{ env_var('PGPORT', '5432') | as_number }}"
      user: "{{ env_var('PGUSER', 'postgres') }}"
      password: "{{ env_var('PGPASSWORD', '') }}"
      dbname: "{{ env_var('PGDATABASE', 'postgres') }}"
      schema: checkout
      threads: 2
    spark:
      type: spark
      method: session
      host: 127.0.0.1
      schema: checkout
      server_side_parameters:
        spark.driver.host: 127.0.0.1
        spark.driver.bindAddress: 127.0.0.1
        spark.sql.shuffle.partitions: "2"
        spark.ui.enabled: "false"
