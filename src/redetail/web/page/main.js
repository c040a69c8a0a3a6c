import "./gestures.js";
import "./intake.js";
import { announce } from "./announcements.js";
import { $ } from "./dom.js";
import { drawList } from "./list.js";
import { drawNotice } from "./notice.js";
import { drawResults } from "./results.js";
import { drawSettings } from "./settings.js";
import { keepInStep, state, subscribe } from "./store.js";
import { keepUploading } from "./uploads.js";
import { drawViewer } from "./viewer.js";

const wake = () => ($("add").disabled = !state.disk); // once the server has said what it offers and holds

[wake, drawNotice, drawList, drawSettings, drawResults, drawViewer, announce, keepUploading].forEach(subscribe);
keepInStep();
