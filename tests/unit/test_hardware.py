import pytest

from gpufleet.errors import UserError
from gpufleet.hardware import known_profiles, profile_named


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
        ([], "must be a mapping"),
    ],
)
def test_a_mistake_in_a_profile_is_named(profile, message):
    with pytest.raises(UserError, match=f"Hardware profile mine: {message}"):
        known_profiles({"mine": profile})


def test_an_unknown_profile_names_the_host_and_the_choices():
    with pytest.raises(UserError, match=r"a001: gpufleet_profile is 'h100'.* h100x8"):
        profile_named("h100", known_profiles({}), "a001")
