# Five-day forecasts, scored against the truth at each valid time. Paths are relative to this file.
prediction: forecast.nc       # (init_time, lead_time, lat, lon)
target: truth.nc              # (time, lat, lon), north to south: the labels pair them
climatology: climatology.nc   # what ACC takes anomalies from, and a forecast to beat

suite: fourcastnet            # latitude-weighted RMSE and ACC
by: [channel, step]           # a row for each channel, and one for each channel and lead

intervals: true               # 95% confidence, and what `compare` needs
references: [persistence, climatology]
worst: 3                      # samples
