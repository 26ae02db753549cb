from behaviour import Behaviour


class TestLocalRuntimes(Behaviour):
    pass
