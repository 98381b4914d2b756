import numpy as np

from neuroslot_vision.service.freeze import FreezeWatch


def clean(car_at):
    image = np.full((120, 160, 3), 100, np.uint8)
    image[61:63, car_at : car_at + 2] = 255
    return image


def noisy(seed):
    return np.random.default_rng(seed).integers(99, 102, (120, 160, 3), np.uint8)


def admitted(images, car_moving):
    watch = FreezeWatch()
    return [watch.admits(image, number / 60, car_moving) for number, image in enumerate(images)], watch


def test_a_frozen_camera_yields_nothing_for_as_long_as_it_lasts_even_with_the_car_at_rest():
    passed, watch = admitted([*map(noisy, range(20)), *[noisy(19)] * 600], car_moving=False)
    assert passed == [True] * 20 + [False] * 600
    assert watch.frozen
    assert watch.admits(noisy(20), 11.0, False)
    assert not watch.frozen


def test_a_noise_free_source_is_believed_when_nothing_moves():
    passed, watch = admitted([clean(5)] * 100, car_moving=False)
    assert all(passed)
    assert not watch.frozen


def test_a_compressed_still_scene_that_changes_only_at_key_frames_is_believed():
    assert all(admitted([noisy(number // 30) for number in range(300)], car_moving=False)[0])


def test_a_noise_free_source_that_stops_with_the_car_in_motion_is_held_back_until_power_is_long_off():
    passed, _ = admitted([*map(clean, range(20)), *[clean(19)] * 60], car_moving=True)
    assert all(passed[:20])
    assert not any(passed[20:48])
    assert all(passed[51:])


def test_frames_that_pad_a_slow_camera_are_dropped_without_alarm():
    passed, watch = admitted([noisy(number // 2) for number in range(60)], car_moving=True)
    assert passed == [True, False] * 30
    assert not watch.frozen


def test_a_frame_of_another_size_is_new():
    assert all(admitted([noisy(0), noisy(0)[:60], noisy(0)], car_moving=True)[0])
