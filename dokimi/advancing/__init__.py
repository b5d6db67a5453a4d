"""From a finished run to new baselines. `dokimi.baselines` says how they are kept and read."""
