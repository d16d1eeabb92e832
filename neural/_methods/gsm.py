"""GSM's sampler: back search over the rules, starting from the decoder's sample."""

from .back_search import BackSearch

GSM_SEARCH = BackSearch(steps=50, draws=1, proposal="rules", shortcut=False)
