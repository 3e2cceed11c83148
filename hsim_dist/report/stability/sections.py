"""The page of a stability study, with its figures."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hsim_dist.analysis.study import DISSOLVED, RECOVERED, StudyView, quantiles
from hsim_dist.analysis.view import CURVE_LEVELS, defined_mean, log_spaced
from hsim_dist.arrays import Floats, Integers
from hsim_dist.errors import InputError
from hsim_dist.jobs.stability.rule import SIGNIFICANT
from hsim_dist.metrics.definitions import METRICS
from hsim_dist.report.clusters import (
    clusters_at,
    heatmap_section,
    leaves_section,
    marks,
    marks_layout,
    members_section,
    splits_section,
)
from hsim_dist.report.curves import (
    band,
    curve,
    level_axis,
    nth_line,
    star,
    value_axis,
    with_warnings,
)
from hsim_dist.report.dendrograms import Outline, tree_section
from hsim_dist.report.stability.sentences import (
    SUPPORT_LABELS,
    level_name,
    level_note,
    setting_text,
)
from hsim_dist.report.style import (
    BLUE,
    INK,
    ORANGE,
    VERMILION,
    Figure,
    Section,
    Spec,
    cluster_colour,
    dashed_across,
    figure,
    labels,
    legend_group,
    path,
    plain,
    points,
    strip,
    strip_axis,
    titled,
)
from hsim_dist.report.wording import counted, number, printable, thinning

_STAR = "The star marks the highest score, or a simpler cut or an earlier method within 2% of it."
_MOST_LEVELS, _MOST_POINTS = 20, 5000
# This many labels fit beside the legend in a saved figure.
MOST_TIPS = 40
_MOST_LEAVES, _PIXELS_A_TIP, _PIXELS_BESIDE_TIPS = 5000, 12, 280
_MOST_IN_LEGEND, _MOST_SUPPORTS, _MOST_TIPS_WHEN_NARROW = 12, 25, 20


def cluster_stability(view: StudyView) -> Figure:
    indices = log_spaced(view.levels, _MOST_LEVELS, [view.focus])
    indices = indices[: max(np.count_nonzero(view.levels[indices].cumsum() <= _MOST_POINTS), 1)]
    clusters, levels = clusters_at(view, indices), view.levels[indices]
    # Side by side within a level, so that equal values do not hide each other.
    offsets = 0.5 * ((clusters.number + 0.5) / clusters.k - 0.5)
    return figure(
        marks(clusters, clusters.k + offsets, clusters.score, largest=18),
        "Stability of each cluster",
        ["A larger mark is a larger cluster.", thinning(len(indices), len(view.levels), "levels")],
        yaxis=titled("Mean Jaccard overlap", range=[0, 1.06], dtick=0.25),
        **marks_layout(view, levels, dashed_across(DISSOLVED), dashed_across(RECOVERED)),
    )


def dendrogram(view: StudyView, support: str | None, all_leaves: bool = False) -> Figure:
    """Draw the top of the reference tree, or with `all_leaves` all of it, as wide as it takes."""
    leaves = view.result.sizes["leaf"]
    if all_leaves and leaves > _MOST_LEAVES:
        raise InputError(
            f"`all_leaves` draws up to {_MOST_LEAVES:,} leaves, and this tree has {leaves:,}. "
            "Export the tree, and open it in a tree viewer."
        )
    k = int(view.levels[view.focus])
    outline = Outline(view.tree, leaves if all_leaves else MOST_TIPS)
    traces = _branches(view, outline)
    traces += [_support(view, outline, support)] if support else []
    names, order = outline.tip_names(), outline.order()
    has_line = 1 < k < outline.tips and not view.cuts.tied[view.focus]
    layout: Spec = {
        "xaxis": titled(
            "Leaves",
            tickvals=np.arange(outline.tips),
            ticktext=[plain(printable(names[tip], 30)) for tip in order],
            tickangle=-90,
            tickfont={"size": 9 if outline.tips > 25 else 12},
            range=[-1, outline.tips],
            showgrid=False,
            showline=False,
            ticklen=1,
            tickcolor="white",
        ),
        "yaxis": titled("Height", range=[0, 1.07 * (outline.heights.max() or 1)], showgrid=False),
    }
    if view.classes:
        traces += strip(
            view.classes, order.argsort()[outline.tip_of_leaf], range(outline.tips), "x"
        )
        layout["xaxis"]["anchor"], layout["yaxis"]["domain"] = "y2", (0.07, 1)
        layout["yaxis2"] = strip_axis(1, (0, 0.065))
    if outline.tips > MOST_TIPS:
        layout["width"] = _PIXELS_BESIDE_TIPS + _PIXELS_A_TIP * outline.tips
    numbers = [f"Numbers are the {SUPPORT_LABELS[support]}, in percent."] if support else []
    if outline.tips < leaves:
        numbers.append("Brackets give the sizes of folded branches.")
    is_crowded = _MOST_TIPS_WHEN_NARROW < outline.tips <= MOST_TIPS
    return figure(
        traces,
        f"The reference tree, cut at k = {k}",
        _notes(view, outline),
        {"xaxis": {"showticklabels": not is_crowded}, "height": 400},
        {"scatter": {"text": ""}} if is_crowded else {},
        " ".join(numbers),
        shapes=[dashed_across(float(outline.heights[-k:][:2].mean()))] if has_line else [],
        height=480,
        **layout,
    )


def _branches(view: StudyView, outline: Outline) -> list[Spec]:
    index, k = view.focus, view.levels[view.focus]
    of_tip = view.membership(index)[outline.first_leaves]
    groups = outline.groups(of_tip if k <= outline.tips else np.full(outline.tips, -1))
    sizes, jaccard = view.sizes(index), view.clusters("cluster_jaccard", index)
    traces = []
    for group in np.unique(groups):
        trace = path(*outline.branches(groups == group), INK, 1.4, hoverinfo="y")
        if group >= 0:
            leaves = counted(int(sizes[group]), "leaf", "leaves")
            trace |= legend_group("clusters", "Cluster: size, Jaccard") | {
                "name": f"{group}: {leaves}, {number(jaccard[group])}",
                "line": {"color": cluster_colour(group), "width": 1.6},
                "showlegend": bool(k <= _MOST_IN_LEGEND),
                "hovertemplate": "cluster %{fullData.name}<extra></extra>",
            }
        traces.append(trace)
    return traces


def _notes(view: StudyView, outline: Outline) -> list[str]:
    notes, leaves = [level_note(view)], len(outline.tip_of_leaf)
    if outline.tips < leaves:
        notes.append(f"Truncated to the top {outline.tips} branches of {leaves:,} leaves.")
    if view.levels[view.focus] > outline.tips:
        notes.append("The cut lies below them.")
    if view.cuts.tied[view.focus]:
        notes.append("The cut is tied, so no height marks it.")
    return notes


def _support(view: StudyView, outline: Outline, name: str) -> Spec:
    """Mark every clade but the root, and write its support where that covers no higher one's."""
    values = view.support(name)[outline.first_row : -1]
    x, y = outline.positions()[outline.tips : -1], outline.heights[outline.tips : -1]
    near_x, near_y = 0.04 * min(outline.tips, MOST_TIPS), 0.035 * outline.heights.max()
    written: list[int] = []
    for at in np.flatnonzero(~np.isnan(values))[::-1]:
        if not ((abs(x[written] - x[at]) < near_x) & (abs(y[written] - y[at]) < near_y)).any():
            written.append(at)
    shown = set(written if outline.tips > MOST_TIPS else written[:_MOST_SUPPORTS])
    text = [f"{100 * value:.0f}" if at in shown else "" for at, value in enumerate(values)]
    look: Spec = {"textposition": "top right", "textfont": {"size": 10}, "showlegend": False}
    hover = "%{fullData.name}: %{customdata:.3f}<br>height: %{y:.4g}"
    marker = {"size": 3, "color": INK}
    return points(x, y, name, marker, hover, customdata=values, text=text, **look)


def cut_scores(view: StudyView) -> Figure:
    """Draw each method's score under auto, and otherwise the score and what it is made of."""
    if "cut_score" not in view.result:
        raise InputError(
            "This study has no scores for its cuts: it has no noise control, or is of release 0.1."
        )
    indices, k = _drawn_levels(view), view.result.attrs["best_k"]
    if "candidate_score" in view.result:
        scores = view.result["candidate_score"].isel(k=indices)
        curves = {name: scores.sel(candidate=name).values for name in scores["candidate"].values}
        main, title = view.result.attrs["suggested_method"], "The score of each method's cuts"
    else:
        parts = {"score": "cut_score", "mean Jaccard": "mean_jaccard", "separation": "separation"}
        curves = {label: view.result[name].values[indices] for label, name in parts.items()}
        main, title = "score", "The score of each cut"
    traces = [
        curve(view.levels[indices], values, name, nth_line(at, 3 if name == main else 2))
        for at, (name, values) in enumerate(curves.items())
    ]
    top = np.nanmax([1, *map(np.nanmax, curves.values())])
    if k in view.levels:
        name = f"{'suggested' if view.is_suggested else 'best but unproven'}, {_name(view, k)}"
        traces.append(star(k, float(view.result["cut_score"].sel(k=k)), name))
    return figure(
        traces,
        title,
        [_STAR, _thinned(view, indices)],
        xaxis=level_axis(view.levels),
        yaxis=titled("Score", range=[-0.04, 1.06 * top]),
        height=340,
    )


def split_tests(view: StudyView) -> Figure:
    if "split_p" not in view.result:
        raise InputError("This study has no split_p: that takes a tree and a noise control.")
    indices = _drawn_levels(view)
    levels, p = view.levels[indices], view.result["split_p"].values[indices]
    dots = points(levels, p, "split_p", {"size": 10, "color": BLUE}, "k = %{x:,}: p = %{y:.3g}")
    return figure(
        [dots],
        "The test of the split that makes each level",
        [
            f"The line is at {SIGNIFICANT}. No allowance is made for the number of splits.",
            _thinned(view, indices),
        ],
        xaxis=level_axis(view.levels),
        yaxis=titled("p-value (log scale)", type="log", range=[-3.2, 0.2], dtick=1),
        shapes=[dashed_across(SIGNIFICANT)],
        height=280,
    )


def _drawn_levels(view: StudyView) -> Integers:
    return log_spaced(view.levels, CURVE_LEVELS, [view.default_focus])


def stability_curve(view: StudyView) -> Figure:
    indices = log_spaced(view.levels, CURVE_LEVELS, [view.focus])
    levels, spreads = view.levels[indices], [quantiles(view.replicates[indices], 0.1, 0.9)]
    traces = [
        curve(levels, view.means[indices], "data: mean", {"color": BLUE, "width": 3}),
        band(levels, spreads[0][0], spreads[0][1], "middle 80% of replicates", BLUE, 0.16),
    ]
    notes = [f"{counted(view.replicates.shape[1], 'replicate')}."]
    if view.noise is not None:
        spreads.append(quantiles(view.noise[indices], 0, 1))
        line = {"color": VERMILION, "width": 2.5, "dash": "dash"}
        traces += [
            curve(levels, defined_mean(view.noise[indices], 1), "noise: mean", line),
            band(levels, spreads[1][0], spreads[1][1], "range of the sets' means", VERMILION, 0.14),
        ]
        # Only the rule of release 0.1 asks for this much.
        if "structure_p" not in view.result.attrs:
            needed = view.result["adjusted_rand_needed"].values[indices]
            line = {"color": INK, "width": 1.2, "dash": "dot"}
            traces.append(curve(levels, needed, "needed to beat noise", line))
        notes.append(f"Noise: {counted(view.noise.shape[1], 'data set')} with no clusters.")
    axis = value_axis(METRICS["adjusted_rand"], spreads)
    traces += _suggestion(view, view.means)
    if view.is_suggested and "cut_score" in view.result:
        notes.append("The suggestion also weighs separation, so it need not be at the peak.")
    traces, layout = with_warnings(traces, axis, view.cuts, view.levels, indices)
    title = "Stability at each number of clusters"
    return figure(traces, title, [*notes, _thinned(view, indices)], **layout)


def pac_curve(view: StudyView) -> Figure:
    indices, pac = log_spaced(view.levels, CURVE_LEVELS, [view.focus]), view.result["pac"].values
    top = float(np.nan_to_num(pac).max()) or 1
    return figure(
        [
            curve(view.levels[indices], pac[indices], "PAC", {"color": BLUE, "width": 3}),
            *_suggestion(view, pac),
        ],
        "Proportion of ambiguous clustering (PAC)",
        [
            "Lower is more stable.",
            "" if view.result.attrs["pac_exact"] else "From a sample of the leaf pairs.",
            _thinned(view, indices),
        ],
        xaxis=level_axis(view.levels),
        yaxis=titled("Ambiguous leaf pairs", range=[-0.04 * top, 1.1 * top], tickformat=".1~%"),
        height=280,
    )


def _suggestion(view: StudyView, values: Floats) -> list[Spec]:
    if not view.is_suggested:
        return []
    k = int(view.levels[view.default_focus])
    return [star(k, values[view.default_focus], f"suggested, {_name(view, k)}")]


def _name(view: StudyView, k: int) -> str:
    return plain(level_name(k, view.result.get("setting"), view.parameter))


def _settings(view: StudyView, parameter: str) -> Section:
    """Draw the clusters of each of a sweep's levels, by how well they come back."""
    indices = log_spaced(view.levels, 2 * _MOST_LEVELS, [view.focus])
    jaccard = view.result["cluster_jaccard"].values[indices]
    names = [setting_text(value) for value in view.result["setting"].values[indices].tolist()]
    positions = np.arange(len(indices))
    kinds = {
        f"stable (above {RECOVERED})": (jaccard > RECOVERED, BLUE),
        "in doubt": ((jaccard > DISSOLVED) & (jaccard <= RECOVERED), ORANGE),
        f"dissolved ({DISSOLVED} or less)": (jaccard <= DISSOLVED, VERMILION),
    }
    traces: list[Spec] = [
        {
            "type": "bar",
            "x": positions,
            "y": is_kind.sum(axis=1),
            "customdata": view.levels[indices],
            "name": name,
            "marker": {"color": colour},
            "hovertemplate": "%{y} of %{customdata} clusters: %{fullData.name}<extra></extra>",
        }
        for name, (is_kind, colour) in kinds.items()
    ]
    if view.is_suggested and view.default_focus in indices:
        (marker,) = _suggestion(view, view.levels + 0.06 * view.levels[-1])
        at = np.flatnonzero(indices == view.default_focus)
        traces.append(marker | {"x": at, "hovertemplate": None, "hoverinfo": "name"})
    chart = figure(
        traces,
        f"The clusters at each value of {parameter}",
        [_thinned(view, indices)],
        xaxis=titled(parameter, tickvals=positions, ticktext=labels(names, 10), showgrid=False),
        yaxis=titled("Number of clusters, k"),
        barmode="stack",
        height=320,
    )
    return Section(
        "The setting of each level",
        "A level is the number of clusters that one setting gives for all the data. Replicates use "
        "the same setting, and a cluster is stable if they overlap it well (mean Jaccard).",
        {"Settings": chart},
    )


def _thinned(view: StudyView, indices: Integers) -> str:
    return thinning(len(indices), len(view.levels), "levels")


def sections(view: StudyView, summary: xr.Dataset) -> Iterator[Section]:
    if view.parameter:
        yield _settings(view, printable(view.parameter))
    if "cut_score" in view.result:
        tests = {"Splits": split_tests(view)} if "split_p" in view.result else {}
        yield Section(
            "Which cut is best",
            "A cut scores well when its clusters come back in the replicates (mean Jaccard), and "
            "when it parts fewer near neighbours than a cut of noise does (separation).",
            {"Scores": cut_scores(view), **tests},
        )
    yield Section(
        "Stability at each level",
        "Each replicate clusters a resample of the data, and its cut is scored against that of all "
        "the data. Noise can look stable too, so read the one against the other.",
        {"Stability": stability_curve(view)},
    )
    yield Section(
        "Which clusters are stable",
        "A cluster's Jaccard overlap with its best match in a replicate, averaged over the "
        "replicates. Above 0.75 it comes back well; at 0.5 or less it has dissolved.",
        {"Clusters": cluster_stability(view)},
    )
    yield from splits_section(view)
    if "linkage" in view.result:
        yield _reference_tree(view)
    if "clade_transfer" in view.result:
        yield tree_section(view)
    if "consensus_matrix" in view.result:
        yield heatmap_section(view)
    yield from leaves_section(view, level_note(view))
    yield from members_section(view)
    yield Section(
        "Ambiguous pairs",
        "A pair of leaves is ambiguous when it is together in more than 10% and at most 90% of the "
        "replicates that drew both. PAC tends to fall as k grows, even for noise.",
        {"PAC": pac_curve(view)},
    )


def _reference_tree(view: StudyView) -> Section:
    caption = "The tree of all the data, with a colour for each cluster."
    if not view.supports:
        return Section("The reference tree", caption, {"Tree": dendrogram(view, None)})
    return Section(
        "The reference tree",
        f"{caption} Point at a join for its support.",
        {name: dendrogram(view, name) for name in view.supports},
    )
