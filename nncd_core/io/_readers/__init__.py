"""The readers behind `read_tracks`.

Each format's reader gives `Poses`: rows, as the file has them. `subjects` splits these and puts
the chosen subject on its timeline, `cleaning` settles what is seen and in which unit, and
`skeletons` names the points. What a column or variable may be called is in `roles`.
"""
