// A conformance client for the nine metrics of docs/protocol.md, in plain Node.js.
//
//     wauc-ref check -- node examples/conformance/metrics.js
"use strict";

class Refusal extends Error {}

function need(condition, why) {
  if (!condition) throw new Refusal(why);
}

const sum = (items, f = (x) => x) => items.reduce((total, x, i) => total + f(x, i), 0);
const clip = (x, low, high) => Math.min(Math.max(x, low), high);
const number = (x) => (x === "inf" ? Infinity : x === "-inf" ? -Infinity : Number(x));
const numbers = (x) => [x].flat().map(number);

function broadcast(x, length, name) {
  const values = numbers(x);
  need(!values.some(Number.isNaN), `NaN in ${name}`);
  need(values.length === 1 || values.length === length, `wrong number of ${name}`);
  return values.length === 1 ? Array(length).fill(values[0]) : values;
}

// Each row's score, and its weight as a positive and as a negative.
function readRows({ y_true, pos_label, sample_weight }, column) {
  const scores = numbers(column);
  const weights = numbers(sample_weight ?? y_true.map(() => 1));
  need(y_true.length > 0, "no rows");
  need([scores, weights].every((x) => x.length === y_true.length), "unequal lengths");
  need(scores.every(Number.isFinite), "scores must be finite");
  need(weights.every((w) => w >= 0), "negative weight");
  const labels = y_true.map((y) => (typeof y === "boolean" ? Number(y) : y));
  need(new Set(labels).size <= 2, "more than two labels");
  const standard = [0, -1].some((negative) => labels.every((y) => y === 1 || y === negative));
  need(standard || pos_label != null, "these labels need a pos_label");
  const positive = typeof pos_label === "boolean" ? Number(pos_label) : (pos_label ?? 1);
  return labels.map((y, i) => {
    const pos = y === positive ? weights[i] : 0;
    return { score: scores[i], pos, neg: weights[i] - pos };
  });
}

// The ROC curve from (0, 0) to (1, 1). Each step adds one distinct score, and `mass` is that
// score's share of the negatives. `round` rounds to the question's dtype.
function readRoc(args, round) {
  const rows = readRows(args, args.y_score).filter((r) => r.pos + r.neg > 0);
  rows.sort((r, s) => s.score - r.score);
  const [P, N] = [sum(rows, (r) => r.pos), sum(rows, (r) => r.neg)];
  need(P > 0 && N > 0, "both classes need some weight");
  const prior = number(args.prior ?? P / (P + N));
  need(prior > 0 && prior < 1, "prior outside (0, 1)");
  const points = [{ fpr: 0, tpr: 0, threshold: Infinity }];
  const steps = [];
  let [tp, fp, tied] = [0, 0, 0];
  rows.forEach(({ score, pos, neg }, i) => {
    [tp, fp, tied] = [tp + pos, fp + neg, tied + neg];
    const lower = rows[i + 1]?.score ?? -Infinity;
    if (lower === score) return;
    const middle = round(round(lower / 2) + round(score / 2));
    const to = { fpr: fp / N, tpr: tp / P, threshold: middle < score ? middle : lower };
    steps.push({ score, mass: tied / N, from: points.at(-1), to });
    points.push(to);
    tied = 0;
  });
  return { points, steps, prior };
}

function upperHull({ points, prior }) {
  const hull = [];
  // The margin keeps rounding from lifting a point off the edge that it lies on.
  const turnsRight = (a, b, c) =>
    (b.tpr - a.tpr) * (c.fpr - b.fpr) > (c.tpr - b.tpr) * (b.fpr - a.fpr) * (1 + 1e-12);
  for (const point of points) {
    while (hull.length > 1 && !turnsRight(hull.at(-2), hull.at(-1), point)) hull.pop();
    hull.push(point);
  }
  // The c at which the two ends of each edge cost the same.
  const ties = hull.slice(1).map((to, i) => {
    const alarms = (1 - prior) * (to.fpr - hull[i].fpr);
    return alarms / (alarms + prior * (to.tpr - hull[i].tpr));
  });
  return hull.map((v, i) => ({ ...v, cost_low: ties[i - 1] ?? 0, cost_high: ties[i] ?? 1 }));
}

// The integral of c^(a-1) (1-c)^(b-1) / B(a, b) from 0 to x: for whole a and b, a binomial tail.
function betaCdf(x, a, b) {
  const n = a + b - 1;
  let [choose, total] = [1, 0];
  for (let k = 1; k <= n; k++) {
    choose *= (n - k + 1) / k;
    if (k >= a) total += choose * x ** k * (1 - x) ** (n - k);
  }
  return total;
}

// Every metric is linear in c between two cuts, so one cost at each piece's mean is exact.
// The cuts are where the optimal vertex or the best constant rule changes.
function discretise({ law, low, high, a, b }, roc) {
  need(law === "beta" || (law === "uniform" && 0 <= low && low < high && high <= 1), "bad law");
  const moments = (x) => {
    if (law === "beta") return [betaCdf(x, a, b), (a / (a + b)) * betaCdf(x, a + 1, b)];
    const c = clip(x, low, high);
    return [c / (high - low), (c * c) / 2 / (high - low)];
  };
  const cuts = [0, 1 - roc.prior, ...upperHull(roc).map((v) => v.cost_high)].sort((x, y) => x - y);
  return cuts.slice(1).flatMap((cut, i) => {
    const [[p0, m0], [p1, m1]] = [moments(cuts[i]), moments(cut)];
    if (cut === cuts[i] || p1 <= p0) return [];
    const c = clip((m1 - m0) / (p1 - p0), cuts[i], cut);
    return [{ fn: c, fp: 1 - c, p: p1 - p0 }];
  });
}

// Each cost's prices fn and fp, and its probability p.
function readCosts({ costs }, roc) {
  need(costs != null, "no costs");
  if (costs.law) return discretise(costs, roc);
  if (typeof costs !== "object" || Array.isArray(costs)) costs = { values: costs };
  const fns = numbers(costs.ratios ?? costs.cost_fn ?? costs.values);
  const given = costs.ratios ? 1 : (costs.cost_fp ?? fns.map((c) => 1 - c));
  const fps = broadcast(given, fns.length, "prices");
  const weights = broadcast(costs.weights ?? 1, fns.length, "cost weights");
  const total = sum(weights);
  need(total > 0 && weights.every((w) => w >= 0), "no costs, or a negative weight");
  return fns.map((fn, i) => {
    need(fn >= 0 && fps[i] >= 0 && fn + fps[i] > 0, "cost outside [0, 1]");
    return { fn, fp: fps[i], p: weights[i] / total };
  });
}

const loss = ({ fn, fp }, { tpr, fpr }, pi) => fn * pi * (1 - tpr) + fp * (1 - pi) * fpr;

function optimum(cost, { points, prior }) {
  const least = points.reduce((x, point) => Math.min(x, loss(cost, point, prior)), Infinity);
  return points.findLast((point) => loss(cost, point, prior) <= least * (1 + 1e-12));
}

// The mean over costs of f(cost, its ROC point), at the given thresholds or the optimal ones.
function meanOverCosts(args, roc, f) {
  const costs = readCosts(args, roc);
  const given = args.thresholds != null && broadcast(args.thresholds, costs.length, "thresholds");
  const pointAt = (threshold) => {
    const point = roc.steps.findLast((step) => step.score > threshold)?.to ?? roc.points[0];
    return { ...point, threshold };
  };
  return sum(costs, (cost, i) => cost.p * f(cost, given ? pointAt(given[i]) : optimum(cost, roc)));
}

const expectedCost = (args, roc) =>
  meanOverCosts(args, roc, (cost, point) => loss(cost, point, roc.prior));

// The area under the curve, with each step weighted by a function of its score.
const area = ({ steps }, weight) =>
  sum(steps, ({ score, mass, from, to }) => (weight(score) * mass * (from.tpr + to.tpr)) / 2);

const KERNELS = {
  gaussian: (x) => Math.exp((-x * x) / 2) / Math.sqrt(2 * Math.PI),
  logistic: (x) => 1 / (Math.exp(x) + 2 + Math.exp(-x)),
};

const ROC_METRICS = {
  auc: (args, roc) => area(roc, () => 1),

  partial_auc({ fpr_range, scale = "normalized" }, { steps }) {
    const [lo, hi] = numbers(fpr_range);
    need(0 <= lo && lo < hi && hi <= 1, "fpr_range needs 0 <= lo < hi <= 1");
    const raw = sum(steps, ({ from, to }) => {
      const [left, right] = [clip(from.fpr, lo, hi), clip(to.fpr, lo, hi)];
      if (left === right) return 0;
      const along = ((left + right) / 2 - from.fpr) / (to.fpr - from.fpr);
      return (right - left) * (from.tpr + along * (to.tpr - from.tpr));
    });
    const chance = (hi * hi - lo * lo) / 2;
    const mcclish = (1 + (raw - chance) / (hi - lo - chance)) / 2;
    const scales = { raw, normalized: raw / (hi - lo), mcclish };
    need(Object.hasOwn(scales, scale), "unknown scale");
    return scales[scale];
  },

  weighted_auc({ weight, normalize = true }, roc) {
    const p = (t) => sum(weight.polynomial, (coefficient, k) => coefficient * t ** k);
    return area(roc, p) / (normalize ? sum(roc.steps, (step) => step.mass * p(step.score)) : 1);
  },

  roc_hull(args, roc) {
    const hull = upperHull(roc);
    const [fpr, tpr, thresholds, cost_low, cost_high] =
      ["fpr", "tpr", "threshold", "cost_low", "cost_high"].map((key) => hull.map((v) => v[key]));
    return { fpr, tpr, thresholds, cost_low, cost_high };
  },

  optimal_thresholds: (args, roc) => readCosts(args, roc).map((c) => optimum(c, roc).threshold),

  expected_cost: expectedCost,

  h_measure(args, roc) {
    const blind = ({ fn, fp, p }) => p * Math.min(fn * roc.prior, fp * (1 - roc.prior));
    return 1 - expectedCost(args, roc) / sum(readCosts(args, roc), blind);
  },

  wauc(args, roc) {
    const { bandwidth = 0.2, kernel = "gaussian" } = args;
    const m = number(bandwidth);
    need(m > 0, "the bandwidth must be positive");
    need(Object.hasOwn(KERNELS, kernel), "unknown kernel");
    need(numbers(args.y_score).every((s) => s >= 0 && s <= 1), "scores outside [0, 1]");
    const density = (t) => sum(roc.steps, (s) => s.mass * KERNELS[kernel]((s.score - t) / m)) / m;
    return meanOverCosts(args, roc, (_, at) => at.tpr * density(clip(at.threshold, 0, 1)));
  },
};

function realisedCost(args) {
  const rows = readRows(args, args.flagged);
  need(rows.every((r) => r.score === 0 || r.score === 1), "flagged must be 0 or 1");
  const [fn, fp] = [args.cost_fn, args.cost_fp].map((x) => broadcast(x, rows.length, "prices"));
  const paid = sum(rows, (r, i) => (r.score ? r.neg * fp[i] : r.pos * fn[i]));
  return paid / sum(rows, (r) => r.pos + r.neg);
}

function answer({ operation, dtype, arguments: args }) {
  try {
    if (operation === "realised_cost") return { result: realisedCost(args) };
    if (!Object.hasOwn(ROC_METRICS, operation)) return { unsupported: true };
    const roc = readRoc(args, dtype === "float32" ? Math.fround : (x) => x);
    return { result: ROC_METRICS[operation](args, roc) };
  } catch (error) {
    // A bug must crash, or it would pass as a correct refusal.
    if (!(error instanceof Refusal)) throw error;
    return { error: error.message };
  }
}

const SPELLINGS = new Map([[Infinity, "inf"], [-Infinity, "-inf"], [NaN, "nan"]]);

require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const question = JSON.parse(line);
  const reply = { id: question.id, ...answer(question) };
  console.log(JSON.stringify(reply, (key, value) => SPELLINGS.get(value) ?? value));
});
