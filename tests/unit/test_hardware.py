import pytest

from gpufleet.errors import UserError
from gpufleet.hardware import known_profiles, profile_named, stated_power


def test_a_site_overrides_single_keys_of_a_shipped_profile():
    profile = known_profiles({"h100x8": {"cores_per_socket": 48}})["h100x8"]
    assert (profile.cpus, profile.gpus) == (192, 8)


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"gpu": 8}, "unknown key 'gpu'. Use gpus"),
        ({"gpus": "8"}, "gpus is '8'. Make it a whole number"),
        ({"gpus": True}, "gpus is True. Make it a whole number"),
        ({"gpus": -1}, "gpus is -1"),
        ({"idle_watt": 8}, "unknown key 'idle_watt'. Use idle_watts"),
        ({"idle_watts": "2 kW"}, "idle_watts is '2 kW'. Make it a number"),
        ({"boot_seconds": float("nan")}, "boot_seconds is nan"),
        ([], "must be a mapping"),
    ],
)
def test_a_mistake_in_a_profile_is_named(profile, message):
    with pytest.raises(UserError, match=f"Hardware profile mine: {message}"):
        known_profiles({"mine": profile})


def test_an_unknown_profile_names_the_host_and_the_choices():
    with pytest.raises(UserError, match=r"a001: gpufleet_profile is 'h100'.* h100x8"):
        profile_named("h100", known_profiles({}), "a001")


def test_watts_change_nothing_that_a_node_is_sent():
    site = {"h100x8": {"idle_watts": 2100, "asleep_watts": 42.5}}
    assert stated_power("h100x8", site) == site["h100x8"]
    assert known_profiles(site) == known_profiles({})
