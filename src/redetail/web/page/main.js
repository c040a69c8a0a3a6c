import "./gestures.js";
import { $ } from "./dom.js";
import { drawList } from "./list.js";
import { drawNotice } from "./notice.js";
import { drawResults } from "./results.js";
import { drawSettings } from "./settings.js";
import { keepInStep, subscribe } from "./store.js";
import { keepUploading } from "./uploads.js";
import { drawViewer } from "./viewer.js";

const wake = () => ($("add").disabled = false); // once the server has said what it offers

[wake, drawNotice, drawList, drawSettings, drawResults, drawViewer, keepUploading].forEach(subscribe);
keepInStep();
