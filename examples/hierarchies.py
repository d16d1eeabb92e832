"""Multi-label classification under a class tree, on the data sets of C-HMCNN.

Usage: hierarchies.py FOLDER [SEED] [valid], where FOLDER holds one set's gzipped ARFF files.
With `valid`, it scores held-out training rows instead of the test rows.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from common import rules, share
from sklearn.metrics import average_precision_score
from torch import Tensor, nn

from ruleengine.neural import Posterior, Reasoner

# By the start of the folder's name, and chosen on validation: the epochs, the noise and the dropout
# on the inputs, the dropout on the hidden units, and the weight decay.
SETTINGS = {
    "cellc": (25, 0.0, 0.2, 0.6, 1.0),
    "eisen": (40, 0.5, 0.0, 0.6, 0.5),
    "enron": (15, 0.0, 0.5, 0.5, 0.1),
    "imcle": (30, 0.3, 0.0, 0.1, 0.1),
}


def read(path: Path) -> tuple[list[str], Tensor, Tensor]:
    """Return the classes as paths, the features with NaN where missing, and the labels."""
    lines = [line.strip() for line in gzip.decompress(path.read_bytes()).decode().splitlines()]
    classes = next(x for x in lines if " hierarchical " in x.lower()).split()[-1].split(",")
    rows = [line.split(",") for line in lines if line and line[0] not in "@%"]
    x = [[float(cell.replace("?", "nan")) for cell in row[:-1]] for row in rows]
    y = [[f"@{name}/" in f"@{row[-1].replace('@', '/@')}/" for name in classes] for row in rows]
    return classes, torch.tensor(x), torch.tensor(y).long()


def main(folder: Path, validate: bool = False) -> dict[str, float]:
    files = sorted(folder.glob("*.arff.gz"), key=lambda path: "test" in path.name.lower())
    *known, (classes, test_x, test_y) = map(read, files)
    x, y = (torch.cat([part[n] for part in known]) for n in (1, 2))
    if validate:
        order = torch.from_numpy(np.random.default_rng(0).permutation(len(x)))
        if "enron" in folder.name:  # its repeated rows are near each other, so hold out the end
            order = torch.arange(len(x)).flip(0)
        held, kept = order.tensor_split([len(known[1][1]) if known[1:] else len(x) * 3 // 10])
        x, y, test_x, test_y = x[kept], y[kept], x[held], y[held]
    mean = x.nanmean(0)
    spread = (x - mean).square().nanmean(0).sqrt()
    spread = spread.clamp(min=1.0 if ((x == 0) | (x == 1)).all() else 1e-6)
    x, test_x = (((each - mean) / spread).nan_to_num().clamp(-4, 4) for each in (x, test_x))

    parents = [(n, name.rpartition("/")[0]) for n, name in enumerate(classes) if "/" in name]
    tree = [(child, classes.index(parent)) for child, parent in parents]
    reasoner = Reasoner(rules("hierarchies.rules", facts={"under": tree}))
    child, parent = torch.tensor(tree).T
    epochs, noise, dropped_inputs, dropped, decay = SETTINGS[folder.name[:5]]
    network = nn.Sequential(
        *(nn.Dropout(dropped_inputs), nn.Linear(x.shape[1], 512), nn.GELU(), nn.Dropout(dropped)),
        *(nn.Linear(512, 512), nn.GELU(), nn.Dropout(dropped), nn.Linear(512, len(classes))),
    )
    network[-1].bias.data.fill_(-2.0)

    def posterior_of(features: Tensor) -> Posterior:
        """A class with many subclasses has many valid worlds, so its logit is lowered to match."""
        logits = network(features)
        surplus = nn.functional.softplus(logits[:, child])
        return reasoner(label=logits.index_add(1, parent, surplus, alpha=-1)).given()

    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, epochs * (len(x) // 64 + 1))
    for rows in (rows for _ in range(epochs) for rows in torch.randperm(len(x)).split(64)):
        optimiser.zero_grad()
        posterior = posterior_of(x[rows] + noise * torch.randn_like(x[rows]))
        (-posterior.log_prob(label=y[rows]).mean()).backward()
        optimiser.step()
        schedule.step()

    network.eval().requires_grad_(False)
    posterior = posterior_of(test_x)
    scores, predicted = posterior.marginals["label"], posterior.mode()["label"]
    return {
        "AU(PRC)": average_precision_score(test_y, scores, average="micro"),
        "exact match": share((predicted == test_y).all(1)),
        "valid": share((predicted[:, child] <= predicted[:, parent]).all(1)),
    }


if __name__ == "__main__":
    torch.manual_seed(int([*sys.argv[2:], 0][0]))
    print(main(Path(sys.argv[1]), validate="valid" in sys.argv[3:]))
