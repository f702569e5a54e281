"""Draw rules from a PyTorch autoencoder, or any other model that can score rows. All flows are simulated."""

import numpy as np
import torch

import ringfence as rf
from ringfence.simulation import simulate_flows

flows = simulate_flows(3000).select("duration", "packets_in", "bytes_in", "packets_out", "bytes_out")
X, held_out = flows[:2000], flows[2000:]
logs = np.arcsinh(X.to_numpy())


def scaled(rows):
    return torch.tensor((np.arcsinh(rows.to_numpy()) - logs.mean(axis=0)) / logs.std(axis=0), dtype=torch.float32)


torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Linear(5, 3), torch.nn.Tanh(), torch.nn.Linear(3, 5))
optimiser = torch.optim.Adam(network.parameters(), lr=0.03)
training_points = scaled(X)
for _ in range(300):
    optimiser.zero_grad()
    torch.nn.functional.mse_loss(network(training_points), training_points).backward()
    optimiser.step()
network.eval()  # Dropout and batch normalisation must not vary the scores.


@torch.no_grad()
def score(rows):
    """Gets large batches of rows like those of `X`. Many are made up, to find the boundary."""
    points = scaled(rows)
    return (network(points) - points).square().mean(dim=1).cpu().numpy()


print(rf.extract_rules(score, X, threshold=np.quantile(score(held_out), 0.99), random_state=0))
