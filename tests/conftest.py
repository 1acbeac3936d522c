import gc

from hypothesis import HealthCheck, settings

# Seeded, so that a failure in CI is a failure everywhere. `--hypothesis-profile=thorough` searches further.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")


def pytest_sessionfinish():
    # Or pytest's last collections take so long that a parallel worker is interrupted in them.
    gc.freeze()
