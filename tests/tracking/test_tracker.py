import copy
import lzma
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from margrave.runtime.errors import InputError
from margrave.tracking import CompressiveTracker, classic, overlap, score_track
from margrave.tracking.demo import demo_clip, texture
from margrave.tracking.video import open_video

both = pytest.mark.parametrize(
    "make", [CompressiveTracker, CompressiveTracker.classic], ids=["default", "classic"]
)
SCENERY = texture(np.random.default_rng(1), 240, 320, 10, 30)
SKIN = texture(np.random.default_rng(2), 80, 80, 16, 70)
DRIFT = [(60 + 3 * t, 50 + 2 * t, 40, 40) for t in range(25)]


def scene(box, scenery=SCENERY):
    """The object in this box, which may be None or reach up to 100 pixels out of the frame."""
    frame = np.pad(scenery, ((100, 100), (100, 100), (0, 0)))
    if box is not None:
        x, y, w, h = box
        frame[100 + y :, 100 + x :][:h, :w] = ndimage.zoom(SKIN, (h / 80, w / 80, 1), order=1, mode="nearest")
    return frame[100:-100, 100:-100].copy()


def follow(tracker, frames, box):
    frames = iter(frames)
    tracker.init(next(frames), box)
    found, boxes = zip((True, box), *map(tracker.update, frames), strict=True)
    return np.array(found), np.array(boxes)


@both
def test_it_follows_a_moving_object(make):
    found, boxes = follow(make(), map(scene, DRIFT), DRIFT[0])
    assert found.all() and overlap(boxes, DRIFT).min() > 0.75


def test_each_classic_step_is_the_published_one():
    """SciPy's densities and the paper's update, on features summed straight from the pixels."""
    greys = [scene(box)[:, :, 1].copy() for box in DRIFT[:4]]
    rng, corner = np.random.default_rng(0), np.array(DRIFT[0][:2])
    rectangles, weights = classic.random_projection(np.array([40, 40]), rng)
    masks = np.zeros((50, 40, 40))
    for (feature, r), weight in np.ndenumerate(weights):
        left, top, right, bottom = rectangles[feature, r]
        masks[feature, top:bottom, left:right] += weight
    steps = np.array([(x, y) for y in range(-30, 31) for x in range(-30, 31)])
    distance = np.hypot(*steps.T)

    def features(grey, corners):
        return np.tensordot([grey[y : y + 40, x : x + 40] for x, y in corners], masks, ([1, 2], [1, 2]))

    def moments(grey):
        negatives = rng.choice(steps[(distance >= 8) & (distance < 30)], 50, replace=False)
        samples = [features(grey, corner + each) for each in (steps[distance < 4], negatives)]
        return np.array([(each.mean(axis=0), each.var(axis=0)) for each in samples]).swapaxes(0, 1)

    tracker = CompressiveTracker.classic(seed=0)
    tracker.init(greys[0], DRIFT[0])
    mean, variance = moments(greys[0])
    for grey in greys[1:]:
        candidates = corner + steps[distance < 20]
        values = np.vstack([features(grey, candidates), mean[0]])
        on, off = stats.norm.logpdf(values[:, None], mean, np.sqrt(variance + 1 / 12)).sum(axis=2).T
        *ratios, typical = on - off
        corner = candidates[np.argmax(ratios)]
        assert tracker.update(grey) == (True, (*corner, 40, 40))
        assert tracker.confidence == pytest.approx(min(max(ratios) / typical, 1))
        new_mean, new_variance = moments(grey)
        variance = 0.85 * variance + 0.15 * new_variance + 0.85 * 0.15 * (mean - new_mean) ** 2
        mean = 0.85 * mean + 0.15 * new_mean


@both
def test_results_have_opencvs_types(make):
    tracker = make()
    assert tracker.init(scene(DRIFT[0]), np.array(DRIFT[0], np.float32)) is None
    found, box = tracker.update(scene(DRIFT[1]))
    assert found is True and type(box) is tuple and [type(value) for value in box] == [int] * 4
    assert type(tracker.confidence) is float and 0.5 < tracker.confidence <= 1
    assert tracker.box == pytest.approx(box, abs=0.75)


@both
def test_the_seed_decides_the_track(make):
    def confidences(tracker):
        tracker.init(scene(DRIFT[0]), DRIFT[0])
        return [(tracker.update(scene(box)), tracker.box, tracker.confidence) for box in DRIFT[1:9]]

    tracker = make(seed=3)
    assert (
        confidences(tracker) == confidences(tracker) == confidences(make(seed=3)) != confidences(make(seed=4))
    )


@both
def test_a_copy_carries_on_alike(make):
    tracker = make()
    follow(tracker, map(scene, DRIFT[:4]), DRIFT[0])
    twins = [tracker, copy.deepcopy(tracker), pickle.loads(pickle.dumps(tracker))]
    for box in DRIFT[4:14]:
        assert len({twin.update(scene(box)) for twin in twins}) == 1


def test_a_tracker_pickled_by_0_2_0_carries_on():
    """The file holds a classic tracker that had followed the first four frames."""
    old = pickle.loads(lzma.decompress(Path(__file__).with_name("classic-0.2.0.pickle.xz").read_bytes()))
    follow(new := CompressiveTracker.classic(), map(scene, DRIFT[:4]), DRIFT[0])
    for frame in map(scene, DRIFT[4:14]):
        assert old.update(frame) == new.update(frame) and old.confidence == pytest.approx(new.confidence)


def test_a_default_tracker_pickled_by_0_2_0_learns_afresh_and_carries_on():
    """It had followed the first four frames. Its large arrays were zeroed, to keep the file small."""
    old = pickle.loads(lzma.decompress(Path(__file__).with_name("default-0.2.0.pickle.xz").read_bytes()))
    found, boxes = zip(*(old.update(scene(box)) for box in DRIFT[4:14]), strict=True)
    assert all(found) and overlap(boxes, DRIFT[4:14]).min() > 0.85


@both
def test_an_rgb_frame_may_be_viewed_backwards(make):
    frames = [scene(box) for box in DRIFT[:8]]
    views = (frame[:, :, ::-1].copy()[:, :, ::-1] for frame in frames)
    assert np.array_equal(follow(make(), views, DRIFT[0])[1], follow(make(), frames, DRIFT[0])[1])


@both
@pytest.mark.parametrize(
    "form",
    [
        lambda grey: grey,
        lambda grey: grey[:, :, None],
        lambda grey: np.dstack([grey] * 3 + [255 - grey]),
        lambda grey: np.dstack([grey] * 3)[:, :, ::-1],
        lambda grey: np.broadcast_to(grey[:, :, None], (*grey.shape, 3)),
    ],
    ids=["grey", "one-channel", "alpha", "reversed", "read-only"],
)
def test_any_form_of_a_frame_gives_the_same_track(make, form):
    greys = [scene(box)[:, :, 1].copy() for box in DRIFT[:8]]
    expected = follow(make(), (np.dstack([grey] * 3) for grey in greys), DRIFT[0])[1]
    assert (follow(make(), map(form, greys), DRIFT[0])[1] == expected).all()


def with_faults(counts):
    """A sensor's dead and hot pixels, and a fire far from the object."""
    counts[::37, ::41], counts[5::43, 7::47], counts[:40, 260:] = 0, 65535, 50000
    return counts


@both
@pytest.mark.parametrize(
    "form",
    [
        lambda frame, t: with_faults(7450 + frame.astype(np.uint16)),
        lambda frame, t: 7450 + 40 * t + frame.astype(np.uint16),
        lambda frame, t: frame.astype(np.int32) - 2**30,
        lambda frame, t: frame.astype(np.float16) / 255,
        lambda frame, t: np.where(frame == 100, np.nan, 290 + frame / 1e6),
        lambda frame, t: np.dstack([frame / 255e3, np.ones(frame.shape[:2])]),
    ],
    ids=["faults", "drift", "negative", "half", "gaps", "alpha"],
)
def test_frames_of_any_depth_and_range_are_tracked(make, form):
    found, boxes = follow(make(), (form(scene(box), t) for t, box in enumerate(DRIFT[:12])), DRIFT[0])
    assert found.all() and overlap(boxes, DRIFT[:12]).min() > 0.75


@pytest.mark.parametrize(
    ("side", "margin", "noise", "hot"),
    [(5, 0, 3, True), (1, 0, 3, False), (3, 14, 0, False)],
    ids=["beside a hot pixel", "of one pixel", "in a loose box"],
)
def test_a_tiny_warm_object_is_tracked_in_deep_frames(side, margin, noise, hot):
    frames = np.random.default_rng(0).normal(7450, noise, (12, 120, 160)).astype(np.uint16)
    for t, frame in enumerate(frames):
        frame[50 + t :, 60 + 2 * t :][:side, :side] += 200
    if hot:
        frames[:, 48, 68] = 65535
    first = 60 - margin, 50 - margin, side + 2 * margin, side + 2 * margin
    found, boxes = follow(CompressiveTracker(), frames, first)
    centres = boxes[:, :2] + boxes[:, 2:] / 2
    assert found.all() and np.abs(centres[-1] - centres[0] - (22, 11)).max() <= 2


def test_a_hot_pixel_in_a_blank_first_frame_does_not_set_the_range_of_deep_frames():
    frames = [7450 + scene(box).astype(np.uint16) for box in DRIFT[:8]]
    blank = np.zeros_like(frames[0])
    blank[40, 50] = 65535
    found, boxes = follow(CompressiveTracker(), [blank, *frames], DRIFT[0])
    assert found.all() and overlap(boxes[1:], DRIFT[:8]).min() > 0.75


def test_a_change_from_one_deep_type_to_another_is_refused():
    tracker, counts = CompressiveTracker(), 7450 + scene(DRIFT[0]).astype(np.uint16)
    tracker.init(counts, DRIFT[0])
    with pytest.raises(InputError, match="float64, unlike the first"):
        tracker.update(counts / 65535)


def test_opencvs_forms_of_the_calls():
    cv2 = pytest.importorskip("cv2")
    frames, tracker = [scene(box) for box in DRIFT[:4]], CompressiveTracker.create()
    tracker.init(image=cv2.UMat(frames[0]), boundingBox=DRIFT[0])
    boxes = [tracker.update(image=cv2.UMat(frame))[1] for frame in frames[1:]]
    tracker.init(frame=frames[0], box=DRIFT[0])
    assert boxes == [tracker.update(frame=frame)[1] for frame in frames[1:]]


@both
def test_a_huge_frame_is_never_copied(make):
    frame = np.zeros((2160, 3840, 3), np.uint8)
    frame[:240, :320] = scene(DRIFT[0])
    tracker = make()
    follow(tracker, [frame[:, :, ::-1]] * 2, DRIFT[0])
    tracemalloc.start()
    found, box = tracker.update(frame[:, :, ::-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found and overlap(box, DRIFT[0]) > 0.9 and peak < frame.nbytes / 8


@pytest.mark.parametrize("rate", [1.012, 1 / 1.012])
def test_the_box_grows_and_shrinks(rate):
    path = [(100 + t, 80, round(50 * rate**t), round(50 * rate**t)) for t in range(50)]
    assert overlap(follow(CompressiveTracker(), map(scene, path), path[0])[1], path).min() > 0.75


def test_the_box_follows_a_change_of_shape():
    path, frames = [(140 - t // 2, 90 + t // 3, 40 + t, 60 - 2 * (t // 3)) for t in range(40)], []
    for x, y, w, h in path:
        frames.append(SCENERY.copy())
        frames[-1][y : y + h, x : x + w] = texture(np.random.default_rng(w), h, w, 8, 20) // (8, 8, 1)
    # No box of the first shape overlaps the last by more than 0.4.
    assert overlap(follow(CompressiveTracker(), frames, path[0])[1], path)[-1] > 0.6


def test_a_jolt_of_the_camera_is_followed_at_once():
    world = scene((150, 110, 16, 16))
    views = [(40, 40)] * 4 + [(100, 10)] * 3
    path = [(150 - x, 110 - y, 16, 16) for x, y in views]
    found, boxes = follow(CompressiveTracker(), (world[y : y + 180, x : x + 220] for x, y in views), path[0])
    assert found.all() and overlap(boxes, path).min() > 0.8


@pytest.mark.parametrize("first_pass", [0, 30])
def test_a_tiny_parked_object_is_kept_when_another_drives_past(first_pass):
    parked = (150, 100, 14, 12)
    frames = [scene(parked) for _ in range(first_pass + 30)]
    for t, frame in enumerate(frames[first_pass:]):
        frame[113:125, 130 + 2 * t : 144 + 2 * t] = SKIN[::-6, ::-6][:12]
    found, boxes = follow(CompressiveTracker(), frames, parked)
    assert found.all() and overlap(boxes, parked).min() > 0.6


def test_a_jump_past_the_search_window_is_caught_at_once():
    path = [*DRIFT[:8], *((x + 60, y, w, h) for x, y, w, h in DRIFT[8:12])]
    found, boxes = follow(CompressiveTracker(), map(scene, path), path[0])
    assert found.all() and overlap(boxes, path).min() > 0.8


def test_it_keeps_to_its_object_when_a_twin_passes():
    path = [(60 + 3 * t, 60, 40, 40) for t in range(50)]
    frames = (scene(box, scene((210 - 3 * t, 90, 40, 40))) for t, box in enumerate(path))
    assert overlap(follow(CompressiveTracker(), frames, path[0])[1], path).min() > 0.7


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shown", [1, 20])
def test_an_object_that_vanishes_is_lost_and_found_anywhere(seed, shown):
    path = [*DRIFT[:shown], *[None] * 40, *[(260, 180, 40, 40)] * 30]
    found, boxes = follow(CompressiveTracker(seed), map(scene, path), path[0])
    assert not found[shown : shown + 40].any() and (boxes[shown : shown + 40] == boxes[shown - 1]).all()
    assert found[-10:].all() and overlap(boxes[-10:], path[-1]).min() > 0.8


@pytest.mark.parametrize("twin", [(170, 90, 40, 40), (260, 20, 40, 40)], ids=["near", "far"])
def test_a_twin_that_was_there_all_along_is_not_taken_for_the_lost_object(twin):
    path, rng = [*DRIFT[:15], *[None] * 30, *[DRIFT[15]] * 20], np.random.default_rng(0)
    frames = (
        scene(box, scene(twin)).clip(5, 250) + rng.integers(0, 5, SCENERY.shape, np.uint8) for box in path
    )
    found, boxes = follow(CompressiveTracker(), frames, path[0])
    assert not found[15:45].any() and found[-1] and overlap(boxes[-1], path[-1]) > 0.8


def test_a_half_hidden_object_is_followed_and_a_hidden_one_is_lost():
    stranger = texture(np.random.default_rng(5), 40, 40, 8, 70)
    tracker, (x, y, _, h) = CompressiveTracker(), DRIFT[-1]
    follow(tracker, map(scene, DRIFT), DRIFT[0])
    frame = scene(DRIFT[-1])
    for hidden, is_found in (18, True), (40, False):
        frame[y : y + h, x : x + hidden] = stranger[:, :hidden]
        assert tracker.update(frame)[0] == is_found and tracker.confidence < 0.8
    found, box = tracker.update(scene(DRIFT[-1]))
    assert found and overlap(box, DRIFT[-1]) > 0.85


def test_an_object_that_stands_still_is_not_taken_for_scenery():
    path = [*DRIFT, *[DRIFT[-1]] * 30, *[None] * 15, *[DRIFT[-1]] * 15]
    found, boxes = follow(CompressiveTracker(), map(scene, path), path[0])
    assert found[:55].all() and found[-10:].all() and overlap(boxes[-1], path[-1]) > 0.8


@pytest.mark.parametrize("speed", [2, 8])
def test_an_object_that_leaves_the_picture_is_lost_until_it_returns(speed):
    out = [(x, 100, 40, 40) for x in range(220, 330, speed)]
    path = [*out, *[None] * 20, *out[::-1]]
    found, boxes = follow(CompressiveTracker(), map(scene, path), path[0])
    assert not found[len(out) : len(out) + 20].any()
    assert found[-1] and overlap(boxes[-1], path[-1]) > 0.75


def test_the_classic_box_stays_in_the_frame():
    path = [(x, 100, 40, 40) for x in range(250, 380, 5)]
    boxes = follow(CompressiveTracker.classic(), map(scene, path), path[0])[1]
    assert (boxes[:, 2:] == 40).all() and boxes[:, 0].max() == 280


def test_the_demo_is_tracked_through_the_wall():
    frames, truth = demo_clip()
    found, boxes = follow(CompressiveTracker(), frames, truth[0])
    assert not found[57:67].any() and found[-30:].all() and score_track(boxes, truth).auc > 0.7


@both
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_frame_is_a_loss_that_teaches_nothing(make, level):
    frames = [scene(box) for box in DRIFT[:12]]
    found, boxes = follow(make(), [*frames[:6], *[np.full_like(SCENERY, level)] * 5, *frames[6:]], DRIFT[0])
    assert found.tolist() == [True] * 6 + [False] * 5 + [True] * 6
    assert overlap(boxes[-1], DRIFT[11]) > 0.75


@both
def test_a_start_on_blank_frames_waits_for_the_picture(make):
    tracker = make()
    found, boxes = follow(tracker, [np.zeros_like(SCENERY)] * 3, DRIFT[0])
    assert not found[1:].any() and (boxes == DRIFT[0]).all() and tracker.confidence == 0
    found, boxes = zip(*(tracker.update(scene(box)) for box in DRIFT), strict=True)
    assert all(found) and boxes[0] == DRIFT[0] and overlap(boxes, DRIFT).min() > 0.75


@both
@pytest.mark.parametrize(
    "box", [(-15, -10, 50, 50), (150, 100, 3, 3), (150, 20, 2, 180), (2, 2, 300, 226)], ids=str
)
def test_an_awkward_box_follows_a_pan(make, box):
    world = texture(np.random.default_rng(3), 260, 340, 6, 50)
    frames = [world[10 - t : 250 - t, 10 - t : 330 - t] for t in range(9)]
    found, boxes = follow(make(), frames, box)
    moved = boxes[-1, :2] + boxes[-1, 2:] / 2 - box[:2] - np.array(box[2:]) / 2
    assert found.all() and (np.abs(moved - 8) <= np.maximum(3, 0.02 * np.array(box[2:]))).all()


@both
@given(data=st.data(), height=st.integers(1, 90), width=st.integers(1, 90))
def test_any_box_that_touches_any_frame_gives_a_usable_result(make, data, height, width):
    w, h = data.draw(st.floats(1, 500)), data.draw(st.floats(1, 500))
    x, y = data.draw(st.floats(0.1 - w, width - 0.1)), data.draw(st.floats(0.1 - h, height - 0.1))
    frames = np.random.default_rng(0).integers(0, 256, (8, height, width, 3), np.uint8)
    tracker = make()
    boxes = follow(tracker, frames, (x, y, w, h))[1]
    assert np.isfinite(boxes).all() and (boxes[:, 2:] >= 1).all() and 0 <= tracker.confidence <= 1


@pytest.mark.parametrize(
    ("frame", "box", "message"),
    [
        (SCENERY, (5, 5, 0, 10), "empty"),
        (SCENERY, (5, 5, 10, -3), "empty"),
        (SCENERY, (320, 5, 10, 10), "outside the 320x240 frame"),
        (SCENERY, (5, -10, 10, 10), "outside"),
        (SCENERY, (5, 5, 10), "four numbers"),
        (SCENERY, (5, np.nan, 10, 10), "four numbers"),
        (SCENERY, None, "four numbers"),
        (None, DRIFT[0], "None"),
        (SCENERY > 99, DRIFT[0], "integers or floats, not bool"),
        (SCENERY.transpose(2, 0, 1), DRIFT[0], "shape"),
        (SCENERY[:0], DRIFT[0], "shape"),
    ],
)
def test_a_bad_start_is_refused_and_changes_nothing(frame, box, message):
    tracker = CompressiveTracker()
    tracker.init(scene(DRIFT[0]), DRIFT[0])
    with pytest.raises(InputError, match=message):
        tracker.init(frame, box)
    assert overlap(tracker.update(scene(DRIFT[1]))[1], DRIFT[1]) > 0.9


@both
def test_misuse_is_named(make):
    with pytest.raises(ValueError, match="seed"):
        make(seed=-1)
    tracker = make()
    with pytest.raises(RuntimeError, match="Call init"):
        tracker.update(SCENERY)
    tracker.init(SCENERY, DRIFT[0])
    with pytest.raises(ValueError, match="from 320x240 to 100x240"):
        tracker.update(SCENERY[:, :100])
    with pytest.raises(ValueError, match="holds float64, unlike the first"):
        tracker.update(SCENERY / 255)
    with pytest.raises(TypeError, match="another name"):
        tracker.update(SCENERY, image=SCENERY)


def test_tracking_needs_neither_opencv_nor_scikit_learn():
    code = "import sys, margrave.tracking.video; assert not {'cv2', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("make", "video", "least"),
    [
        (CompressiveTracker, "Crossing/img", 0.7),
        (CompressiveTracker, "DragonBaby/video.mp4", 0.5),
        (CompressiveTracker, "Car4/video.mp4", 0.7),
        (CompressiveTracker, "MountainBike6/video.mp4", 0.55),
        (CompressiveTracker, "truck4_1/video.mp4", 0.45),
        (CompressiveTracker.classic, "Crossing/img", 0.6),
    ],
)
def test_real_videos(shared, make, video, least):
    pytest.importorskip("cv2")
    path = shared / "data/tracking" / video
    truth = np.loadtxt(path.parent / "groundtruth.txt", delimiter=",")
    with open_video(path) as opened:
        assert score_track(follow(make(), opened.frames, truth[0])[1], truth).auc > least


@pytest.mark.parametrize("side", [32, 58])
def test_an_object_may_return_at_another_size(side):
    path = [*DRIFT[:15], *[None] * 15, *[(220, 150, side, side)] * 30]
    found, boxes = follow(CompressiveTracker(), map(scene, path), path[0])
    assert found[-1] and overlap(boxes[-1], path[-1]) > 0.75
