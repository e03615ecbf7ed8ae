"""The default learner: a blend of lines (lines), a forest and boosting (ensembles).

Every member is fitted once for each fold (folds), and is the mean of those fits. The rows that
each fit held out tune the member, weigh it against the others (blend) and give the R². Beyond
the range of the pretest, one trend may go on (tail).
"""
