{{ mlstrat.check(ref('results'), unit='user_id', metrics=['spend'], score='score', covariates=['spend_pre']) }}
