from fuzz import run_round


def test_the_first_rounds_of_the_fuzzer(drivers, awkward):
    for seed in range(60):
        run_round(drivers(awkward, "auto"), seed)
