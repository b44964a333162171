# A simplex and a verdict for one cluster, given as --data.path x.npz
pipeline: geometry
aanet:
  restarts: 1
  final_restarts: 3
