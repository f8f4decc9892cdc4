"use strict";

<<<<<<< HEAD
const COUPONS = { WELCOME: 10, STAFF: 30 };
=======
const DELIVERY_CENTS = 490;
const FREE_FROM_CENTS = 5000;
>>>>>>> delivery-fee

<<<<<<< HEAD
function total(items, { coupon } = {}) {
  const goods = items.reduce((sum, item) => sum + item.cents * item.count, 0);
  return goods - Math.round((goods * (COUPONS[coupon] ?? 0)) / 100);
=======
function total(items, { isPickup = false } = {}) {
  const goods = items.reduce((sum, item) => sum + item.cents * item.count, 0);
  return isPickup || goods >= FREE_FROM_CENTS ? goods : goods + DELIVERY_CENTS;
>>>>>>> delivery-fee
}

module.exports = { total };
