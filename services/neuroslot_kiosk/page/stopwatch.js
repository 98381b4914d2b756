// The running clock of a lap, and how it compares with the champion's. For show only: the controller times the laps.

import { wrap } from "/console/shared/lane.js";
import { crashed } from "/console/shared/track.js";

/** The champion's time from the start line to a share of the lap. */
function timeAt(splitsS, share) {
  return splitsS.reduce((sum, splitS, index) => sum + splitS * Math.min(1, Math.max(0, share * splitsS.length - index)), 0);
}

/** The share of the lap that the champion has covered after a time; 1 when it has finished. */
function shareAt(splitsS, elapsedS) {
  for (const [index, splitS] of splitsS.entries()) {
    if (elapsedS < splitS) return (index + elapsedS / splitS) / splitsS.length;
    elapsedS -= splitS;
  }
  return 1;
}

export class Stopwatch {
  #last = null;
  #lineAtS = null;

  reset() {
    this.#last = this.#lineAtS = null;
  }

  /** Null until the car has crossed the line, and again after a crash. */
  update(timeS, car, championSplitsS) {
    if (!car || crashed(car)) {
      this.reset();
      return null;
    }
    const [last, share] = [this.#last, wrap(car.position - car.start_line)];
    if (last && last.share - share > 0.5) this.#lineAtS = timeS - ((timeS - last.timeS) * share) / (share + 1 - last.share);
    if (last && share - last.share > 0.5) this.#lineAtS = null;
    this.#last = { timeS, share };
    if (this.#lineAtS === null) return null;
    const elapsedS = timeS - this.#lineAtS;
    return {
      elapsedS,
      behindS: elapsedS - timeAt(championSplitsS, share),
      ghost: car.start_line + shareAt(championSplitsS, elapsedS),
    };
  }
}
